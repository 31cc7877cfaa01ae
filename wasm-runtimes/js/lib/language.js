// Makes the language's own functions answer as V8's do, where the standard leaves room.
const { need, define } = require("./climb.js");
const { noteReading } = require("./clocks.js");
const { makeRandom } = require("./random.cjs");
const { sortWith, sortTypedWith } = require("./sort.js");

const { sort, toSorted } = Array.prototype;
define(Array.prototype, {
  sort(compare) {
    return typeof compare === "function" ? sortWith(Object(this), compare) : sort.call(this, compare);
  },
  toSorted(compare) {
    if (typeof compare !== "function") return toSorted.call(this, compare);
    return sortWith(Array.from(this), compare);
  },
});

const typed = Object.getPrototypeOf(Uint8Array.prototype);
const { sort: sortTyped, toSorted: toSortedTyped, toReversed } = typed;
define(typed, {
  sort(compare) {
    const isOwn = typeof compare === "function" && ArrayBuffer.isView(this);
    return isOwn ? sortTypedWith(this, compare) : sortTyped.call(this, compare);
  },
  toSorted(compare) {
    if (typeof compare !== "function") return toSortedTyped.call(this, compare);
    // A copy of the plain class, as `slice` would not make.
    return sortTypedWith(toReversed.call(this).reverse(), compare);
  },
});

const { random, reseed } = makeRandom(host.fillWithEntropy);
define(Math, { random });
exports.reseed = reseed;

define(Math, {
  // V8 sums the scaled squares by Kahan's method, which shows in the last digit.
  hypot(...values) {
    const sizes = values.map((value) => Math.abs(value));
    if (sizes.includes(Infinity)) return Infinity;
    const largest = Math.max(0, ...sizes);
    let [sum, lost] = [0, 0];
    for (const size of largest === 0 ? [] : sizes) {
      const square = (size / largest) * (size / largest) - lost;
      const next = sum + square;
      [sum, lost] = [next, next - sum - square];
    }
    return Math.sqrt(sum) * largest;
  },
});

const sourceOf = Function.prototype.toString;
define(Function.prototype, {
  toString() {
    const source = sourceOf.call(this);
    need(!source.endsWith("[native code]\n}") && !host.isLibraryFunction(this), "a built-in function's source");
    return source;
  },
});

const isEnglish = (locale, options) =>
  options === undefined && [undefined, "en", "en-US"].includes(locale);

// The order of printable ASCII in English. Case only breaks a tie, and the small letter is first.
const ORDER = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz";
define(String.prototype, {
  localeCompare(that, locale = undefined, options = undefined) {
    const [a, b] = [`${this}`, `${that}`];
    need(this != null && isEnglish(locale, options) && !/[^ -~]/.test(a + b), "this localeCompare");
    const [x, y] = [a.toLowerCase(), b.toLowerCase()];
    if (x === y) return a === b ? 0 : a > b ? -1 : 1;
    let at = 0;
    while (x[at] === y[at]) at++;
    return ORDER.indexOf(x[at]) < ORDER.indexOf(y[at]) ? -1 : 1;
  },
});

define(Number.prototype, {
  toLocaleString(locale = undefined, options = undefined) {
    const text = Object.is(this, -0) ? "-0" : `${Number.prototype.valueOf.call(this)}`;
    need(isEnglish(locale, options) && /^-?\d{1,15}(\.\d{1,3})?$/.test(text), "this toLocaleString");
    return text.replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
  },
});

const { now, UTC } = Date;
define(Date, { now: () => (noteReading(), now()) });

const ISO =
  /^([1-9]\d{3})(?:-(\d\d)(?:-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?(?:Z|([+-])(\d\d):(\d\d))?)?)?)?$/;

// Local time is UTC, since a job that sets TZ starts on node.
exports.parseDate = (text) => {
  const [, year, month = 1, day = 1, hour = 0, minute = 0, second = 0, fraction = "", ...zone] =
    ISO.exec(text) ?? [];
  const [sign, zoneHours = 0, zoneMinutes = 0] = zone;
  const isDay = year && month >= 1 && month <= 12 && day >= 1 && day <= 31;
  const isTime = Math.max(hour, zoneHours) < 24 && Math.max(minute, second, zoneMinutes) < 60;
  need(isDay && isTime, "a date that is not in ISO format");
  const offset = (sign === "-" ? -60000 : 60000) * (zoneHours * 60 + +zoneMinutes);
  return UTC(year, month - 1, day, hour, minute, second, fraction.padEnd(3, "0").slice(0, 3)) - offset;
};
