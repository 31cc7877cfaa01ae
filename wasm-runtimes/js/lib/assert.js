// `node:assert`. A failure's message is node's where that is simple, and else only much like it.
const { climb, need, define, foreign } = require("./climb.js");
const { roughly, setRoughMessage } = require("./errors.js");
const { inspect } = require("./inspect.js");
const { isEqual } = require("./values.js");

const check = (holds) => need(holds, "this assertion");
const isRegExp = (value) => host.classOf(value) === "RegExp";
const show = (value) => roughly(() => inspect(value, { compact: false, depth: 1000, sorted: true, breakLength: Infinity }));

function AssertionError() {
  climb("making an AssertionError");
}
Object.setPrototypeOf(AssertionError.prototype, Error.prototype);
foreign.add(AssertionError);
define(AssertionError.prototype, {
  toString() {
    return `${this.name} [${this.code}]: ${this.message}`;
  },
});

// `word` gives the message, and whether that is exactly node's. Only `unequal` adds to the job's own.
function fail(message, fields, word) {
  if (message instanceof Error) throw message;
  const generatedMessage = message === undefined || message === null;
  check(generatedMessage || (typeof message === "string" && message !== ""));
  const isWorded = generatedMessage || /^(deepS|s)trictEqual$/.test(fields.operator);
  const [text, isExact] = isWorded ? word() : [message, true];
  const error = Object.setPrototypeOf(new Error(text), AssertionError.prototype);
  error.generatedMessage = generatedMessage;
  define(error, { name: "AssertionError" });
  if (!isExact) setRoughMessage(error, text);
  throw Object.assign(error, { code: "ERR_ASSERTION", ...fields });
}

// The lines between those that both begin and end with.
function difference(actual, expected) {
  const [a, b] = [actual.split("\n"), expected.split("\n")];
  const [head, tail] = [[], []];
  while (a.length > 0 && a[0] === b[0]) head.push(`  ${(b.shift(), a.shift())}`);
  while (a.length > 0 && a.at(-1) === b.at(-1)) tail.unshift(`  ${(b.pop(), a.pop())}`);
  return [...head, ...a.map((line) => `+ ${line}`), ...b.map((line) => `- ${line}`), ...tail].join("\n");
}

const isShort = (a, b) => Object(a) !== a && Object(b) !== b && (show(a) + show(b)).length <= 12;

const unequal = (how) => (actual, expected, message) => {
  const [heading, a, b] = [`${message ?? `Expected values to be ${how}:`}\n`, show(actual), show(expected)];
  if (isShort(actual, expected) && (actual !== 0 || expected !== 0)) return [`${heading}\n${a} !== ${b}\n`, true];
  return [`${heading}+ actual - expected\n\n${difference(a, b)}`, false];
};
const equal = (how) => (actual) => [`Expected "actual" ${how} to: ${show(actual)}`, false];
const loosely = (operator) => (actual, expected) => [`${show(actual)} ${operator} ${show(expected)}`, isShort(actual, expected)];

const comparing = (operator, holds, word) => (...args) => {
  const [actual, expected, message] = args;
  check(args.length >= 2);
  if (!holds(actual, expected)) fail(message, { actual, expected, operator }, () => word(actual, expected, message));
};

function ok(...args) {
  const [actual, message] = args;
  check(args.length > 0);
  if (!actual) fail(message, { actual, expected: true, operator: "==" }, () => ["The expression evaluated to a falsy value", false]);
}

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

function missing(what, operator, expected) {
  check(typeof expected !== "string");
  fail(undefined, { generatedMessage: false, actual: undefined, expected, operator }, () => [`Missing expected ${what}.`, false]);
}

const shared = {
  AssertionError,
  ok,
  fail(...args) {
    check(args.length <= 1);
    fail(args[0], { actual: undefined, expected: undefined, operator: "fail" }, () => ["Failed", true]);
  },
  strictEqual: comparing("strictEqual", Object.is, unequal("strictly equal")),
  notStrictEqual: comparing("notStrictEqual", (a, b) => !Object.is(a, b), equal("to be strictly unequal")),
  deepStrictEqual: comparing("deepStrictEqual", isEqual, unequal("strictly deep-equal")),
  notDeepStrictEqual: comparing("notDeepStrictEqual", (a, b) => !isEqual(a, b), equal("not to be strictly deep-equal")),
  match: comparing(
    "match",
    (text, pattern) => (check(typeof text === "string" && isRegExp(pattern)), pattern.test(text)),
    (text, pattern) => [`The input did not match the regular expression ${pattern}. Input:\n\n${inspect(text)}\n`, true],
  ),
  ifError: (value) => check(value === undefined || value === null),
  throws(action, expected) {
    check(typeof action === "function");
    try {
      action();
    } catch (error) {
      return check(matches(error, expected));
    }
    return missing("exception", "throws", expected);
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
      () => missing("rejection", "rejects", expected),
      (error) => check(matches(error, expected)),
    );
  },
};

const strict = Object.assign((...args) => ok(...args), shared, {
  equal: shared.strictEqual,
  notEqual: shared.notStrictEqual,
  deepEqual: shared.deepStrictEqual,
  notDeepEqual: shared.notDeepStrictEqual,
});
strict.strict = strict;

module.exports = Object.assign((...args) => ok(...args), shared, {
  strict,
  equal: comparing("==", (a, b) => a == b || (a !== a && b !== b), loosely("==")),
  notEqual: comparing("!=", (a, b) => a != b && (a === a || b === b), loosely("!=")),
  // What is strictly equal is loosely so.
  deepEqual: comparing("deepEqual", (a, b) => isEqual(a, b) || climb("a loose comparison")),
});
