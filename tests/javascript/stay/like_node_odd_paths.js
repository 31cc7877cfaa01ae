// Random file calls on paths with odd parts, and then the tree that they leave.
const fs = require("node:fs");
const { below, pick, cases } = require("../helpers/seeded.cjs");

const ROOT = "/tmp/odd";
const NAMES = ["a", "a", "b", "b", "c", ".", "", "é", "n".repeat(256)];

function path() {
  if (below(25) === 0) return "";
  const names = Array.from({ length: 1 + below(3) }, () => pick(NAMES));
  return `${ROOT}/${pick(["in", "in", "in/../in", "in/a/.."])}/${names.join("/")}${pick(["", "", "", "/", "/.", "/.."])}`;
}

const CALLS = {
  writeFileSync: () => [path(), "text"],
  appendFileSync: () => [path(), "more", { flag: pick(["a", "ax", "wx"]) }],
  readFileSync: () => [path(), "utf8"],
  mkdirSync: () => [path()],
  rmdirSync: () => [path()],
  unlinkSync: () => [path()],
  renameSync: () => [path(), path() || ROOT],
  readdirSync: () => [path()],
  existsSync: () => [path()],
  accessSync: () => [path()],
  statSync: () => [path()],
  lstatSync: () => [path()],
};

function tree(folder) {
  const show = (name) => (fs.statSync(name).isFile() ? fs.readFileSync(name, "utf8") : tree(name));
  return Object.fromEntries(fs.readdirSync(folder).map((name) => [name, show(`${folder}/${name}`)]));
}

for (let count = cases(600); count > 0; count--) {
  fs.mkdirSync(`${ROOT}/in`, { recursive: true });
  const name = pick([...Object.keys(CALLS), "mkdirSync", "mkdirSync"]);
  const args = CALLS[name]();
  let result;
  try {
    result = fs[name](...args);
    if (name.endsWith("statSync")) result = result.isDirectory();
  } catch (error) {
    result = [error.message, { ...error }];
  }
  console.log(JSON.stringify([name, args, result]).replaceAll(NAMES.at(-1), "LONG"));
}
console.log(JSON.stringify(tree(ROOT)));
fs.rmSync(ROOT, { recursive: true });
