// After a replay, gives the objects that it made the values that wasm-runtimes/js/lib/describe.js saw.
//
// Objects are changed in place, so that a closure that holds one sees it. A variable that leads to
// something which the replay lacks, and which cannot be made, is deleted.
const { types } = require("node:util");
const cells = require("./shared/cells.cjs");

const MISSING = Symbol();
const READERS = { bigint: BigInt, number: Number, undefined() {} };
const IS_KIND = {
  Object: (value) => typeof value === "object" && !Array.isArray(value) && !types.isMap(value) && !types.isSet(value),
  Function: (value) => typeof value === "function",
  Array: Array.isArray,
  Map: types.isMap,
  Set: types.isSet,
  Date: types.isDate,
};

const nameOf = (object) => Object.getPrototypeOf(object)?.constructor?.name ?? null;
const areSame = (first, second) => first.length === second.length && first.every((it, at) => Object.is(it, second[at]));

// A frozen literal cannot be changed, so one whose primitive values differ is made again.
function refrozen(object, [kind, , properties]) {
  if (!["Object", "Array"].includes(kind) || !Object.isFrozen(object)) return object;
  if (Object.getPrototypeOf(object) !== globalThis[kind].prototype) return object;
  const own = Object.getOwnPropertyDescriptors(object);
  const differing = properties.filter(([key, value]) => !Array.isArray(value) && own[key]?.writable === false && own[key].value !== value);
  for (const [key, value] of differing) own[key].value = value;
  return differing.length === 0 ? object : Object.freeze(Object.defineProperties(new globalThis[kind](), own));
}

// `descriptors` are the numbers that open files have here, which are not wasm's. Gives what is lost.
exports.mend = (text, descriptors) => {
  // An earlier rung's interpreter describes nothing.
  if (text === "") return [];
  const description = JSON.parse(text);
  if (description === null) return ["hidden-state"];
  const { table, variables, env } = description;
  Object.assign(process.env, env);
  // By number, what each object has become; and the prototypes that have been met, by their names.
  const [made, taken, prototypes, failed] = [new Map(), new Set(), new Map(), new Set()];
  let pending = [];

  function mend(replayed, value) {
    if (!Array.isArray(value)) {
      const isDescriptor = descriptors.has(replayed) && Number.isInteger(value) && value > 2 && value < replayed;
      return isDescriptor ? replayed : value;
    }
    const [tag, number] = value;
    if (tag !== "object" && tag !== "unseen") return READERS[tag](number);
    if (tag === "unseen" || table[number][0] === "unseen") {
      if (replayed === MISSING) throw MISSING;
      return replayed;
    }
    if (failed.has(number)) throw MISSING;
    if (!made.has(number)) {
      const object = fits(replayed, table[number]) ? refrozen(replayed, table[number]) : make(table[number]);
      made.set(number, object);
      taken.add(object);
      pending.push(number);
    }
    return made.get(number);
  }

  function fits(replayed, [kind, maker, , inside]) {
    if (Object(replayed) !== replayed || taken.has(replayed)) return false;
    if (!(kind in IS_KIND)) return ArrayBuffer.isView(replayed) && replayed.byteLength === inside.length;
    if (!IS_KIND[kind](replayed) || (kind !== "Function" && nameOf(replayed) !== maker)) return false;
    if (kind !== "Function") prototypes.set(maker, Object.getPrototypeOf(replayed));
    return true;
  }

  function make([kind, maker, , inside]) {
    if (kind === "Buffer") return Buffer.alloc(inside.length);
    if (!(kind in IS_KIND)) return new globalThis[kind](new ArrayBuffer(inside.length));
    // Only its constructor could give an instance its private members.
    const prototype = maker === null ? null : (prototypes.get(maker) ?? globalThis[maker]?.prototype);
    if (kind === "Function" || prototype === undefined || /[\s{;]#\w/.test(`${prototype?.constructor}`)) throw MISSING;
    return Object.setPrototypeOf(new globalThis[kind](), prototype);
  }

  function fill(object, [kind, , properties, inside]) {
    if (!(kind in IS_KIND)) {
      Buffer.from(object.buffer, object.byteOffset, object.byteLength).write(inside, "latin1");
      return;
    }
    if (kind === "Date") Date.prototype.setTime.call(object, Number(inside));
    if (kind === "Map" || kind === "Set") fillCollection(object, globalThis[kind].prototype, inside);
    const keys = properties.map(([key]) => key);
    const before = Object.getOwnPropertyDescriptors(object);
    if (kind !== "Function" && !areSame(Object.keys(object), keys)) Object.keys(object).forEach((key) => delete object[key]);
    for (const [key, described] of properties) {
      const old = Object.hasOwn(before, key) ? before[key] : { value: MISSING, writable: true, enumerable: true, configurable: true };
      const value = mend("value" in old ? old.value : undefined, described);
      if (!("value" in old)) Object.defineProperty(object, key, old);
      else if (!Object.is(value, old.value) || !Object.hasOwn(object, key)) Object.defineProperty(object, key, { ...old, value });
    }
    if (kind === "Array" && object.length !== inside) object.length = inside;
  }

  function fillCollection(object, methods, inside) {
    const isMap = methods === Map.prototype;
    const old = Array.from(methods.entries.call(object));
    const entries = inside.map((entry, at) => {
      const key = mend(at < old.length ? old[at][0] : MISSING, isMap ? entry[0] : entry);
      if (!isMap) return [key, key];
      return [key, mend(methods.has.call(object, key) ? methods.get.call(object, key) : MISSING, entry[1])];
    });
    if (entries.length === old.length && entries.every((entry, at) => areSame(entry, old[at]))) return;
    methods.clear.call(object);
    for (const entry of entries) (methods.set ?? methods.add).call(object, ...entry);
  }

  const names = new Set(variables.map(([name]) => name));
  const replayedNames = new Set(cells.variables().map(([name]) => name));
  for (const name of replayedNames) if (!names.has(name)) delete globalThis[name];
  const lost = variables.filter(([name, isConstant, described]) => {
    pending = [];
    try {
      const replayed = replayedNames.has(name) ? globalThis[name] : MISSING;
      const value = mend(replayed, described);
      for (const number of pending) fill(made.get(number), table[number]);
      if (!Object.is(value, replayed)) cells.declare(name, isConstant, value);
      return false;
    } catch {
      pending.forEach((number) => failed.add(number));
      delete globalThis[name];
      return true;
    }
  });
  return lost.map(([name]) => name);
};
