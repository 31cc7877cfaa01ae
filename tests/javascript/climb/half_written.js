// The file is at most open by the time of the exit.
const fs = require("fs");
fs.writeFile("/tmp/half_written", "text", () => {});
console.log(fs.existsSync("/tmp/half_written") && fs.readFileSync("/tmp/half_written", "utf8") === "text");
process.exit();
