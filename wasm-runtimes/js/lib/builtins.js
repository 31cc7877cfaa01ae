// The library uses the job's own built-in objects, and node's keeps copies. So a job that replaces or
// removes one of their members climbs. It may add members, except to `Object.prototype`.
const { need } = require("./climb.js");
const { languageHolders } = require("./holders.js");

// The library never reads these.
const FREE = ["Math.random", "Date.now", "Error.stackTraceLimit"];

// For each object, its path and the keys that it began with.
const watched = new Map();

function watchBuiltins() {
  const iterables = { Array: [], String: "", Map: new Map(), Set: new Set() };
  const iterators = Object.entries(iterables).map(([kind, it]) => [`${kind} Iterator`, Object.getPrototypeOf(it[Symbol.iterator]())]);
  for (const [path, object] of [...languageHolders(), ...iterators]) {
    watched.set(object, { path, keys: Reflect.ownKeys(object) });
    host.watch(object);
  }
}

// The engine's hook. Setting a prototype counts as a change of `__proto__`.
function noteChange(object, key) {
  const { path, keys } = watched.get(object);
  const name = `${path}.${String(key)}`;
  const isAdded = !keys.includes(key) && key !== "__proto__" && object !== Object.prototype;
  need(isAdded || FREE.includes(name), `changing ${name}`);
}

module.exports = { watchBuiltins, noteChange };
