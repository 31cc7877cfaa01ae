// Prints what it has read, changes a file, and climbs.
import { randomBytes, randomUUID } from "node:crypto";
import fs from "node:fs";

console.time("took");
console.timeEnd("took");
console.log(Date.now(), new Date(), Date(), performance.now(), process.hrtime(), process.hrtime.bigint());
console.log(Math.random(), crypto.randomUUID(), randomUUID(), randomBytes(4), crypto.getRandomValues(new Uint16Array(2)));
console.log([..."abcdefghij"].sort(() => Math.random() - 0.5).join(""), fs.readFileSync(0, "utf8"));
fs.appendFileSync("log.txt", "once");
try {
  console.log(`${require("node:child_process").execSync("cat log.txt")}`, new Date() instanceof Date);
} finally {
  console.log("finally");
}
