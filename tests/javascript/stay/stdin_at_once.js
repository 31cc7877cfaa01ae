const [count, ...lines] = require("fs").readFileSync("/dev/stdin", "utf8").trim().split("\n");
console.log(+count, lines.map((line) => line.split(" ")));
