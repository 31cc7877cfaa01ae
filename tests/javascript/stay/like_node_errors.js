const assert = require("node:assert");
const fs = require("node:fs");

let nothing;
const failures = [
  () => null.key,
  () => nothing[0],
  () => (nothing.key = 1),
  () => undeclared,
  () => new Late(),
  () => assert.strictEqual(1, 2),
  () => assert.deepStrictEqual("a", "b", "own words"),
  () => assert.equal(1, 2),
  () => assert(0, "own words"),
  () => assert.match("a", /b/),
  () => assert.fail(),
];
for (const fail of failures) {
  try {
    fail();
  } catch (error) {
    console.log(`${error}`, { ...error });
  }
}
class Late {}

try {
  throw Object.freeze({ code: 1 });
} catch (thrown) {
  console.log(Object.getOwnPropertyNames(thrown));
}
console.log(Math.hypot(1, 2, 3), Math.hypot(0.1, 0.2), Math.hypot(), Math.hypot(NaN, 1));

fs.writeFileSync("throws.mjs", "throw new Error('inside')");
import("../throws.mjs").catch((error) => console.log(error.message));
