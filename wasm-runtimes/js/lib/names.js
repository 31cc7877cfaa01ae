// Gives the built-in objects node 20's keys, in its order: what node lacks goes, and reading what only
// node has climbs. Their functions get node's `name` and `length`. recipe/list_names.cjs makes the list.
const { foreign } = require("./climb.js");
const { holders } = require("./holders.js");

// What QuickJS has, with other results: it knows no locale, and frees an object at once.
const DIFFERENT = `Date.prototype.toLocaleString Date.prototype.toLocaleDateString
  Date.prototype.toLocaleTimeString String.prototype.toLocaleLowerCase
  String.prototype.toLocaleUpperCase Array.prototype.toLocaleString BigInt.prototype.toLocaleString
  TypedArray.prototype.toLocaleString WeakRef FinalizationRegistry`.split(/\s+/);
const ENTRY = /^(\*?)([^(]+)(?:\((\d+)(?:,(.*))?\))?$/;

// The keys of each object that cannot be read.
const absent = new Map();

function parseEntry(text) {
  const [, star, key, length, name = key] = ENTRY.exec(text);
  return { key, enumerable: star !== "", signature: length && [name.replaceAll("+", " "), Number(length)] };
}

// One function here may stand for two of node's. It then has the signature of neither.
function sign(signed, value, signature) {
  if (!signature || typeof value !== "function") return;
  const isSame = !signed.has(value) || `${signed.get(value)}` === `${signature}`;
  signed.set(value, isSame ? signature : []);
}

function conform(modules) {
  const lines = host.readLibrary("node20.txt").trim().split("\n");
  const table = new Map(lines.map((line) => line.split(" ").map(parseEntry)).map((entries) => [entries[0].key, entries]));
  const signed = new Map();
  for (const [path, object] of [...holders((name) => modules[name])]) {
    const [whole, ...entries] = table.get(path);
    const own = Object.getOwnPropertyNames(object);
    sign(signed, object, whole.signature);
    for (const key of own) if (!entries.some((entry) => entry.key === key)) delete object[key];
    absent.set(object, new Set());
    for (const { key, enumerable, signature } of entries) {
      const name = path === "globalThis" ? key : `${path}.${key}`;
      if (!own.includes(key) || DIFFERENT.includes(name)) {
        host.absent(object, key, `${name} needs node`, enumerable);
        absent.get(object).add(key);
      } else if (typeof object !== "function" || (key !== "name" && key !== "length")) {
        Reflect.defineProperty(object, key, { enumerable });
        sign(signed, Object.getOwnPropertyDescriptor(object, key).value, signature);
      }
      host.moveToEnd(object, key);
    }
    if (path in modules || object === globalThis) foreign.add(object);
  }
  for (const [value, [name, length]] of signed) host.setSignature(value, name, length);
}

module.exports = { conform, absent };
