console.log("before");
require("assert").deepStrictEqual({ a: [1, 2] }, { a: [1, 3] });
