// `util.format`.
const { climb } = require("./climb.js");
const { inspect, showNumber } = require("./inspect.js");

const numeric = (convert) => (value) => {
  if (typeof value === "bigint" && convert !== parseFloat) return `${value}n`;
  return typeof value === "symbol" ? "NaN" : showNumber(convert(value));
};

function asString(value) {
  if (typeof value === "number" || typeof value === "bigint") return inspect(value);
  if (typeof value !== "object" || value === null) return String(value);
  const isPlain = [Object.prototype, Array.prototype].includes(Object.getPrototypeOf(value));
  if (Object.hasOwn(value, "toString")) return String(value);
  if (!isPlain || Symbol.toPrimitive in value) climb("%s with this object");
  return inspect(value, { depth: 0 });
}

function asJson(value) {
  try {
    return `${JSON.stringify(value)}`;
  } catch {
    climb("%j with this value");
  }
}

const CONVERSIONS = {
  s: asString,
  d: numeric(Number),
  i: numeric(parseInt),
  f: numeric(parseFloat),
  j: asJson,
  o: (value) => (Object(value) === value ? climb("%o") : inspect(value)),
  O: (value) => inspect(value),
  c: () => "",
};

const plainly = (value) => (typeof value === "string" ? value : inspect(value));

exports.format = function format(...values) {
  if (values.length > 1 && typeof values[0] === "string" && values[0].includes("%")) {
    let next = 1;
    const first = values[0].replace(/%[^]/g, (mark) => {
      if (mark === "%%") return "%";
      return mark[1] in CONVERSIONS && next < values.length ? CONVERSIONS[mark[1]](values[next++]) : mark;
    });
    values.splice(0, next, first);
  }
  return values.map(plainly).join(" ");
};
