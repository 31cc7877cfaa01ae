const lines = require("readline").createInterface({ input: process.stdin, output: process.stdout });
let total = 0;
lines.question("How many? ", (answer) => console.log("expecting", answer));
lines.on("line", (line) => (total += +line.split(" ").pop())).on("close", () => console.log({ total }));
