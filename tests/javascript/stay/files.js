const fs = require("fs");
const path = require("path");

console.log(fs.mkdirSync("made/deep", { recursive: true }), fs.mkdirSync("made", { recursive: true }));
fs.writeFileSync("made/b.txt", "one\n");
fs.appendFileSync("made/b.txt", Buffer.from("two\n"));
fs.copyFileSync("made/b.txt", path.join("made", "deep", "c.txt"));
fs.renameSync("made/b.txt", "made/Z.txt");
console.log(fs.readdirSync("made", { withFileTypes: true }).map((it) => [it.name, it.isDirectory()]), fs.statSync("made/Z.txt").size);
for (const [call, ...args] of [
  ["readFileSync", "none"], ["readFileSync", "made"], ["writeFileSync", "none/a", ""], ["mkdirSync", "made"], ["rmdirSync", "made"],
  ["readdirSync", "made/Z.txt"], ["statSync", "made/Z.txt/a"], ["unlinkSync", "made"], ["renameSync", "none", "b"], ["accessSync", "none"],
  ["writeFileSync", "made/Z.txt", "", { flag: "wx" }],
]) {
  try {
    fs[call](...args);
  } catch (error) {
    console.log(error.message, { ...error });
  }
}
console.log(fs.readFileSync("made/deep/c.txt"), fs.rmSync("made", { recursive: true }), fs.existsSync("made"));
