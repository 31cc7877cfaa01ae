// Ways to leave for node. None can be caught.

const climb = (what) => host.climb(`${what} needs node`);

// The kind of need that each of these modules stands for. src/host/climb.rs reads it.
const MODULE_NEEDS = new Map([
  ...["dgram", "dns", "http", "http2", "https", "net", "tls"].map((name) => [name, "socket\x1f"]),
  ["worker_threads", "thread\x1f"],
]);

function climbForModule(name) {
  climb(`${MODULE_NEEDS.get(name.replace(/^node:/, "")) ?? ""}the module ${name}`);
}

// Wrong arguments climb too, so that node words the error.
function need(condition, what) {
  if (!condition) climb(what);
}

// Whether `options` is missing, or has no other keys than these.
const hasOnly = (options, ...keys) =>
  options === undefined ||
  (host.classOf(options) === "Object" && Object.keys(options).every((key) => keys.includes(key)));

// An object of node's of which only `members` are here. Any other use of it climbs.
function partial(title, members) {
  const whole = () => climb(`this use of ${title}`);
  const check = (key) => key in members || climb(`${title}.${String(key)}`);
  return new Proxy(members, {
    get: (_, key) => (key === "then" ? undefined : check(key) && members[key]),
    set: (_, key, value) => check(key) && Reflect.set(members, key, value),
    has: (_, key) => check(key),
    apply: whole,
    construct: whole,
    defineProperty: whole,
    deleteProperty: whole,
    getOwnPropertyDescriptor: whole,
    getPrototypeOf: whole,
    ownKeys: whole,
  });
}

// Objects whose insides differ from node's, so that showing, comparing or cloning one climbs.
const foreign = new WeakSet();
const isForeign = (object) =>
  host.classOf(object) === "Proxy" ||
  foreign.has(object) ||
  foreign.has(Object.getPrototypeOf(object));

// Adds members that are not enumerable, as the language's own are.
function define(object, members) {
  for (const key of Reflect.ownKeys(members)) {
    const descriptor = Object.getOwnPropertyDescriptor(members, key);
    Object.defineProperty(object, key, { ...descriptor, enumerable: false });
  }
}

module.exports = { climb, climbForModule, need, hasOnly, partial, foreign, isForeign, define };
