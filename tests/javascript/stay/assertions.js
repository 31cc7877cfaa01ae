const assert = require("node:assert");

assert(true);
assert.equal(1, "1");
assert.deepStrictEqual({ a: [1, new Map([[{}, 2]])] }, { a: [1, new Map([[{}, 2]])] });
assert.strict.notDeepEqual([1], ["1"]);
assert.throws(() => null.key, TypeError);
assert.throws(() => { throw new RangeError("too big"); }, { name: "RangeError", message: /big/ });
assert.rejects(Promise.reject(new Error("no")), /no/).then(() => console.log("all passed"));
