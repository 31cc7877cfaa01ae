const { inspect, format } = require("util");

const loop = { name: "loop", list: [] };
loop.list.push(loop, { loop });
class Tagged { get [Symbol.toStringTag]() { return "tag"; } }
class List extends Array {}
class Money { [inspect.custom]() { return "Money<\n1>"; } }
function Old() { this.a = 1; }
const values = [
  loop, [, 1, , , undefined], Object.assign([1], { key: 2 }), new Array(200), Object.create(null), Object.create({ a: 1 }),
  { "a-b": 1, [Symbol("s")]: Symbol(), 1: 2n, $: -0, get a() {}, set b(_) {}, get c() {}, set c(_) {}, é: null, ["__proto__"]: 1 },
  ["it's", `"it's"`, "`'\"", "\0\x1b\x7f\\\t\ud800😀", "line\n".repeat(20), "x".repeat(90)], "y".repeat(10002),
  [Old, new Old(), class {}, () => {}, async function named() {}, async function* both() {}, Math.max, Old.bind(), Object.assign(() => {}, { a: 1 })],
  [new Tagged(), List.of(1, 2), new Money(), { money: new Money() }, new (class Registry extends Map {})([[1, 2]]), new (class {})()],
  [Object(1), Object("ab"), Object(true), Object(1n), Object(Symbol("a")), new WeakMap(), new Set(), new Map(), new Float64Array(3), new BigInt64Array(1)],
  { a: { b: { c: { d: 1 }, list: [1], none: [], map: new Map([[1, 2]]), old: new Old(), when: new Date(0), f: Old, bare: Object.assign(Object.create(null), { a: 1 }) } } },
  new Map([[{ a: 1 }, new Set(["x".repeat(40), "y".repeat(40)])]]), new Set(Array(102).keys()), ["日本語", "é", "✅", "a", "bb", "ccc", "dd"],
];
let seed = 1;
const next = (below) => (seed = (seed * 48271) % 2147483647) % below;
function invent(depth) {
  const [kind, size] = [next(depth ? 7 : 3), next(next(4) ? 5 : depth > 1 ? 12 : 120)];
  if (kind < 3) return [next(10 ** next(7)), "w".repeat(next(14)), next(1000) / 8][kind];
  if (kind === 3) return Array.from({ length: size * 2 }, () => next(10 ** size) % 1e5);
  const items = Array.from({ length: size }, (_, at) => ["k".repeat(next(9)) + at, invent(depth - 1)]);
  return [items.map((it) => it[1]), Object.fromEntries(items), new Map(items)][kind - 4];
}
for (const value of [...values, ...Array.from({ length: 60 }, (_, at) => invent(1 + (at % 4)))]) {
  console.log(inspect(value));
  console.log(inspect(value, [{ depth: 0 }, { compact: false, sorted: true }, { breakLength: Infinity, depth: 5 }, { maxArrayLength: 7 }][next(4)]));
}
console.log(format("%s %s %s %d %i %f %j %O %c|%% %z %s", -0, [1, [2]], 1n, "0x10", 2.9, "1.5e3x", { a: 1 }, "o", "css"), format("%s", 1, "b", {}), format("%%"));
