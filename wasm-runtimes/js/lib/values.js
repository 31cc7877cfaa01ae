// Comparing and copying values in depth.
const { climb, need, isForeign } = require("./climb.js");

const isObject = (value) => typeof value === "object" && value !== null;
const isTyped = (value) => ArrayBuffer.isView(value) && host.classOf(value) !== "DataView";
const enumerableKeys = (object) =>
  Reflect.ownKeys(object).filter((key) => Object.prototype.propertyIsEnumerable.call(object, key));

// Whether each entry of a Map or Set has its own match in the other.
function haveSameEntries(a, b, above) {
  const isMap = host.classOf(a) === "Map";
  const unmatched = [...b.entries()].filter(([key]) => isObject(key));
  const matches = ([key, value]) => {
    if (!isObject(key)) return b.has(key) && (!isMap || isEqual(value, b.get(key), above));
    const at = unmatched.findIndex((other) => isEqual([key, value], other, above));
    return at >= 0 && unmatched.splice(at, 1);
  };
  return a.size === b.size && [...a.entries()].every(matches);
}

// As `util.isDeepStrictEqual` has it.
function isEqual(a, b, above = []) {
  if (Object.is(a, b)) return true;
  if (!isObject(a) || !isObject(b)) return false;
  need(!isForeign(a) && !isForeign(b) && !above.includes(a), "comparing these objects");
  const [kind, inside] = [host.classOf(a), [...above, a]];
  if (kind !== host.classOf(b) || Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)) return false;
  if (kind === "Array" || isTyped(a)) {
    if (a.length !== b.length) return false;
  } else if (kind === "Date") {
    if (a.getTime() !== b.getTime()) return false;
  } else if (kind === "RegExp") {
    if (`${a}` !== `${b}` || a.lastIndex !== b.lastIndex) return false;
  } else if (kind === "Map" || kind === "Set") {
    if (!haveSameEntries(a, b, inside)) return false;
  } else if (kind !== "Object") {
    climb(`comparing this ${kind}`);
  }
  const [keys, others] = [enumerableKeys(a), new Set(enumerableKeys(b))];
  return keys.length === others.size && keys.every((key) => others.has(key) && isEqual(a[key], b[key], inside));
}

function clone(value, copies) {
  need(typeof value !== "function" && typeof value !== "symbol", "a value that cannot be cloned");
  if (!isObject(value)) return value;
  if (copies.has(value)) return copies.get(value);
  need(!isForeign(value), "cloning this object");
  const kind = host.classOf(value);
  const keep = (copy) => (copies.set(value, copy), copy);
  if (kind === "Date") return keep(new Date(value.getTime()));
  if (kind === "RegExp") return keep(new RegExp(value.source, value.flags));
  if (kind === "ArrayBuffer") return keep(value.slice(0));
  if (isTyped(value)) return keep(new globalThis[kind](clone(value.buffer, copies), value.byteOffset, value.length));
  if (kind === "Map" || kind === "Set") {
    const copy = keep(kind === "Map" ? new Map() : new Set());
    for (const [key, item] of [...value.entries()]) {
      copy[kind === "Map" ? "set" : "add"](clone(key, copies), clone(item, copies));
    }
    return copy;
  }
  need(kind === "Array" || kind === "Object", `cloning this ${kind}`);
  const copy = keep(kind === "Array" ? new Array(value.length) : {});
  for (const key of Object.keys(value)) {
    const item = clone(value[key], copies);
    Object.defineProperty(copy, key, { value: item, writable: true, enumerable: true, configurable: true });
  }
  return copy;
}

function structuredClone(...args) {
  need(args.length === 1, "this structuredClone");
  return clone(args[0], new Map());
}

module.exports = { isEqual, isTyped, structuredClone };
