// Says what can be seen of a session's objects, for guest/node/mend.cjs to check a replay against.
//
// A value is itself if JSON has it, and else a tagged array. Objects are in a table, by number. Each
// has its kind, its class's name, its properties, and its insides.
const { Buffer } = require("./buffer.js");
const cells = require("./cells.cjs");
const { isForeign } = require("./climb.js");
const { bytesIn } = require("./encodings.js");
const { builtins } = require("./modules.js");
const { process } = require("./process.js");

const INSIDES = {
  Object: () => null,
  Function: () => null,
  Array: (array) => array.length,
  Map: (map, encode) => Array.from(Map.prototype.entries.call(map), (pair) => pair.map(encode)),
  Set: (set, encode) => Array.from(Set.prototype.values.call(set), encode),
  Date: (date) => `${Date.prototype.getTime.call(date)}`,
};

// Whether it was made by a literal, by the language's own constructor or by a class of the job's.
function isPlainOrOwn(prototype, kind) {
  if (prototype === null || prototype === globalThis[kind].prototype) return true;
  if (isForeign(prototype)) return false;
  const maker = makerOf(prototype);
  return typeof maker === "function" && !host.isLibraryFunction(maker) && isPlainOrOwn(Object.getPrototypeOf(prototype), kind);
}

const makerOf = (prototype) => Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;

exports.describe = () => {
  const [objects, numbers, table] = [[], new Map(), []];
  const modules = new Set([globalThis, ...Object.values(builtins)]);
  function encode(value) {
    if (typeof value === "symbol") return ["unseen"];
    if (typeof value === "bigint") return ["bigint", `${value}`];
    if (value === undefined) return ["undefined"];
    if (Object.is(value, -0)) return ["number", "-0"];
    if (typeof value === "number" && !Number.isFinite(value)) return ["number", `${value}`];
    if (Object(value) !== value) return value;
    if (!numbers.has(value)) numbers.set(value, objects.push(value) - 1);
    return ["object", numbers.get(value)];
  }
  function entryOf(object) {
    if (modules.has(object) || isForeign(object)) return ["unseen"];
    if (ArrayBuffer.isView(object) && !(object instanceof DataView)) {
      const kind = Buffer.isBuffer(object) ? "Buffer" : host.classOf(object);
      return [kind, null, [], Buffer.from(bytesIn(object)).toString("latin1")];
    }
    const kind = typeof object === "function" ? "Function" : host.classOf(object);
    const prototype = Object.getPrototypeOf(object);
    const isSeen = kind === "Function" ? !host.isLibraryFunction(object) : kind in INSIDES && isPlainOrOwn(prototype, kind);
    if (!isSeen) return ["unseen"];
    const properties = Object.keys(object).map((key) => {
      const descriptor = Object.getOwnPropertyDescriptor(object, key);
      return [key, "value" in descriptor ? encode(descriptor.value) : ["unseen"]];
    });
    const maker = kind === "Function" || prototype === null ? null : makerOf(prototype).name;
    return [kind, maker, properties, INSIDES[kind](object, encode)];
  }
  const valueOf = (name) => (cells.importOf(name) ? ["unseen"] : encode(globalThis[name]));
  const variables = cells.variables().map(([name, isConstant]) => [name, isConstant, valueOf(name)]);
  while (table.length < objects.length) table.push(entryOf(objects[table.length]));
  return JSON.stringify({ table, variables, env: { ...process.env } });
};
