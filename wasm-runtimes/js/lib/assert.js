// `node:assert`, for assertions that hold. One that fails climbs, so that node words it.
const { climb, need } = require("./climb.js");
const { isEqual } = require("./values.js");

const check = (holds) => need(holds, "an assertion that fails");
const comparing = (holds) => (...args) => check(args.length >= 2 && holds(args[0], args[1]));
const isRegExp = (value) => host.classOf(value) === "RegExp";

function matches(error, expected) {
  if (expected === undefined) return true;
  if (isRegExp(expected)) return expected.test(String(error));
  if (typeof expected === "function") {
    if (expected.prototype && error instanceof expected) return true;
    return expected !== Error && !(expected.prototype instanceof Error) && expected.call({}, error) === true;
  }
  const keys = host.classOf(expected) === "Object" ? Object.keys(expected) : [];
  const fits = (key) =>
    isRegExp(expected[key]) && typeof error[key] === "string"
      ? expected[key].test(error[key])
      : key in error && isEqual(error[key], expected[key]);
  return keys.length > 0 && Object(error) === error && keys.every(fits);
}

const shared = {
  ok: check,
  fail: () => check(false),
  strictEqual: comparing(Object.is),
  notStrictEqual: comparing((a, b) => !Object.is(a, b)),
  deepStrictEqual: comparing(isEqual),
  notDeepStrictEqual: comparing((a, b) => !isEqual(a, b)),
  match: comparing((text, pattern) => typeof text === "string" && isRegExp(pattern) && pattern.test(text)),
  ifError: (value) => check(value === undefined || value === null),
  throws(action, expected) {
    check(typeof action === "function");
    try {
      action();
    } catch (error) {
      return check(matches(error, expected));
    }
    check(false);
  },
  doesNotThrow(action) {
    try {
      action();
    } catch {
      check(false);
    }
  },
  async rejects(action, expected) {
    const promise = typeof action === "function" ? action() : action;
    check(promise instanceof Promise);
    await promise.then(
      () => check(false),
      (error) => check(matches(error, expected)),
    );
  },
};

const strict = Object.assign((value) => check(value), shared, {
  equal: shared.strictEqual,
  notEqual: shared.notStrictEqual,
  deepEqual: shared.deepStrictEqual,
  notDeepEqual: shared.notDeepStrictEqual,
});
strict.strict = strict;

module.exports = Object.assign((value) => check(value), shared, {
  strict,
  equal: comparing((a, b) => a == b || (a !== a && b !== b)),
  notEqual: comparing((a, b) => a != b && (a === a || b === b)),
  // What is strictly equal is loosely so.
  deepEqual: comparing((a, b) => isEqual(a, b) || climb("a loose comparison")),
});
