// Packs what can be copied of a session that cannot be replayed. guest/node/unpack.cjs reads it.
//
// A value is itself if JSON has it, and else a tagged array. Objects are in a table, by number.
const { Buffer } = require("./buffer.js");
const cells = require("./cells.cjs");
const { describe } = require("./describe.js");
const { isForeign } = require("./climb.js");
const { bytesIn } = require("./encodings.js");
const { builtins } = require("./modules.js");
const { process } = require("./process.js");

const LOST = Symbol();
const PLAIN = { Object, Array, Map, Set, Date, RegExp };
const TYPED = "Int8 Uint8 Uint8Clamped Int16 Uint16 Int32 Uint32 Float32 Float64 BigInt64 BigUint64";
for (const type of TYPED.split(" ")) PLAIN[`${type}Array`] = globalThis[`${type}Array`];

// Its kind, what it is made from, and its properties.
function entryOf(object, encode) {
  const module = Object.keys(builtins).find((name) => builtins[name] === object);
  if (module) return ["Module", module, []];
  if (isForeign(object)) throw LOST;
  const [kind, prototype, source] = [host.classOf(object), Object.getPrototypeOf(object), cells.sourceOf(object)];
  const isBuffer = prototype === Buffer.prototype;
  if (!source && !isBuffer && prototype !== PLAIN[kind]?.prototype) throw LOST;
  if (ArrayBuffer.isView(object)) {
    const bytes = Buffer.from(bytesIn(object));
    return [isBuffer ? "Buffer" : kind, bytes.toString("latin1"), []];
  }
  const properties = Object.keys(object).map((key) => {
    const descriptor = Object.getOwnPropertyDescriptor(object, key);
    if (!("value" in descriptor)) throw LOST;
    return [key, encode(descriptor.value)];
  });
  if (Object.getOwnPropertySymbols(object).length > 0) throw LOST;
  if (source) return ["Function", [source, object.name], properties];
  const inside = {
    Array: () => object.length,
    Map: () => Array.from(object, (pair) => pair.map(encode)),
    Set: () => Array.from(object, encode),
    Date: () => `${object.getTime()}`,
    RegExp: () => [object.source, object.flags],
  };
  return [kind, inside[kind]?.() ?? null, properties];
}

exports.pack = (report) => {
  const [objects, numbers, table, variables] = [[], new Map(), [], []];
  function encode(value) {
    if (typeof value === "symbol") throw LOST;
    if (typeof value === "bigint") return ["bigint", `${value}`];
    if (value === undefined) return ["undefined"];
    if (Object.is(value, -0)) return ["number", "-0"];
    if (typeof value === "number" && !Number.isFinite(value)) return ["number", `${value}`];
    if (Object(value) !== value) return value;
    if (!numbers.has(value)) numbers.set(value, objects.push(value) - 1);
    return ["object", numbers.get(value)];
  }
  const all = cells.variables();
  report("names", all.map(([name]) => name).join(" "));
  const lost = all.filter(([name, isConstant]) => {
    const count = objects.length;
    try {
      // Reading an export that only node has would climb.
      const [from, key] = cells.importOf(name) ?? [];
      const value = key && from.replace(/^node:/, "") in builtins ? ["export", [from, key]] : encode(globalThis[name]);
      while (table.length < objects.length) table.push(entryOf(objects[table.length], encode));
      variables.push([name, isConstant, value]);
      return false;
    } catch {
      objects.splice(count).forEach((object) => numbers.delete(object));
      table.length = count;
      return true;
    }
  });
  report("lost", lost.map(([name]) => name).join(" "));
  // What a cell has done to a module or a prototype cannot be found.
  report("hidden", "hidden-state");
  report("state", JSON.stringify({ table, variables, env: { ...process.env } }));
  // The first stands if the second does not come.
  report("outline", "null");
  report("outline", describe());
};
