// What the engine alone gets wrong, or shows in another order.
const show = console.log;
show({ ..."hi" }, /(?:(a)|b)+/.exec("ab")[1], /[\W_]/i.test("sk"));
show(new Int8Array([3, 1, 2, 9, 7, 5, 4, 8, 0, 11, 6]).sort((a, b) => a > b), Buffer.from([2, 1]).toSorted((a, b) => a - b));

class Failure extends Error {
  constructor() {
    super("text", { cause: 1 });
    this.code = 2;
    Error.captureStackTrace(this, Failure);
  }
}
const errors = [new Failure(), new AggregateError([], "text", { cause: 1 })];
for (const fail of [() => null.key, () => JSON.parse("{"), () => require("fs").readFileSync(""), () => require("assert").equal(1, 2)]) {
  try {
    fail();
  } catch (error) {
    errors.push(error);
  }
}
for (const error of errors) show(Object.getOwnPropertyNames(error).join());
show(Object.getOwnPropertyNames(Math).join(), Object.keys(require("path")).join());

const [fs, util] = [require("fs"), require("util")];
const functions = [console.log, setTimeout, fs.readFileSync, fs.promises.readFile, util.promisify(fs.stat), Math.hypot, Math.random];
functions.push([].sort, Date.now, Buffer.from, Buffer.prototype.slice, URL, require("events"), require("assert"), console.log.bind(console));
show(functions.map(({ name, length }) => `${name}/${length}`).join());
process.stdout.write.bind(process.stdout)("bound\n");

// None of these disturbs the library.
Array.prototype.last = function () {
  return this.at(-1);
};
[Math.random, Date.now, process.cwd] = [() => 4, () => 5, () => "/nowhere"];
show([1, 2].last(), Math.random(), Date.now(), fs.existsSync("input.txt"));
show(Buffer.alloc(3).buffer.byteLength, Buffer.from(new ArrayBuffer(4)).subarray(1).byteOffset);

(async () => {
  const { first, second, third, ...others } = await import("../helpers/patterns.mjs");
  show(first, second, third, others);
  const endless = { [Symbol.asyncIterator]: () => ({ next: () => Promise.reject("refused"), return: () => show("closed") }) };
  try {
    for await (const item of endless) show(item);
  } catch (reason) {
    show(reason);
  }
})();
process.on("exit", () => Promise.resolve("after exit").then(show));
