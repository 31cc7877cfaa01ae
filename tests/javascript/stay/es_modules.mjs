import ready, { area, calls, count } from "../helpers/shapes.mjs";

count();
console.log(ready, area({ width: 2, height: 3 }), calls, Object.keys(await import("../helpers/shapes.mjs")));
