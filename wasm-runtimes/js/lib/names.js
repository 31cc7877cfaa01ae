// Gives the built-in objects node 20's keys: what node lacks goes, and reading what only node has
// climbs. recipe/list_names.cjs makes the list.
const { foreign } = require("./climb.js");
const { holders } = require("./holders.js");

// What QuickJS has, with other results: it knows no locale, and frees an object at once.
const DIFFERENT = `Date.prototype.toLocaleString Date.prototype.toLocaleDateString
  Date.prototype.toLocaleTimeString String.prototype.toLocaleLowerCase
  String.prototype.toLocaleUpperCase Array.prototype.toLocaleString BigInt.prototype.toLocaleString
  TypedArray.prototype.toLocaleString WeakRef FinalizationRegistry`.split(/\s+/);

// The keys of each object that cannot be read.
const absent = new Map();

function conform(modules) {
  const lines = host.readLibrary("node20.txt").trim().split("\n");
  const table = new Map(lines.map((line) => line.split(" ")).map(([path, ...keys]) => [path, keys]));
  for (const [path, object] of [...holders((name) => modules[name])]) {
    const wanted = new Map(table.get(path).map((key) => [key.replace("*", ""), key[0] === "*"]));
    const own = Object.getOwnPropertyNames(object);
    for (const key of own) if (!wanted.has(key)) delete object[key];
    absent.set(object, new Set());
    for (const [key, enumerable] of wanted) {
      const name = path === "globalThis" ? key : `${path}.${key}`;
      if (own.includes(key) && !DIFFERENT.includes(name)) {
        Reflect.defineProperty(object, key, { enumerable });
      } else {
        host.absent(object, key, `${name} needs node`, enumerable);
        absent.get(object).add(key);
      }
    }
    if (path in modules || object === globalThis) foreign.add(object);
  }
}

module.exports = { conform, absent };
