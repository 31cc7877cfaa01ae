// `console`.
const { need } = require("./climb.js");
const { roughlyIfPinned } = require("./errors.js");
const { format } = require("./format.js");
const { inspect } = require("./inspect.js");
const { widthOf } = require("./layout.js");
const { process } = require("./process.js");
const { stdout, stderr } = require("./streams.js");

let indent = "";
const [counts, started] = [new Map(), new Map()];

function print(stream, text) {
  stream.write(`${indent ? indent + text.replaceAll("\n", `\n${indent}`) : text}\n`);
}

const isObject = (value) => Object(value) === value;

function cell(value) {
  const isLarge = typeof value === "object" && value && !Array.isArray(value) && Object.keys(value).length > 2;
  return inspect(value, { depth: isLarge ? -1 : 0, maxArrayLength: 3, breakLength: Infinity });
}

// A table's columns, each a heading and then its cells.
function columnsOf(data, wanted) {
  const kind = host.classOf(data);
  if (kind === "Map" || kind === "Set") {
    const column = (title, items) => [title, ...Array.from(items, cell)];
    const index = column("(iteration index)", [...data].keys());
    return [index, ...(kind === "Map" ? [column("Key", data.keys())] : []), column("Values", data.values())];
  }
  need(kind === "Array" || kind === "Object", "this console.table");
  const [rows, columns, plain] = [Object.keys(data), Object.create(null), []];
  rows.forEach((name, row) => {
    const item = data[name];
    if (!isObject(item) && !wanted) plain[row] = cell(item);
    for (const key of wanted ?? (isObject(item) ? Object.keys(item) : [])) {
      (columns[key] ??= [])[row] = isObject(item) && Object.hasOwn(item, key) ? cell(item[key]) : "";
    }
  });
  const all = [["(index)", rows], ...Object.entries(columns), ...(plain.length ? [["Values", plain]] : [])];
  return all.map(([title, cells]) => [title, ...rows.map((_, row) => cells[row] ?? "")]);
}

function drawTable(columns) {
  const widths = columns.map((cells) => cells.reduce((most, it) => Math.max(most, widthOf(it)), 0));
  const rule = ([left, middle, right]) => left + widths.map((it) => "─".repeat(it + 2)).join(middle) + right;
  const [head, ...rows] = columns[0].map((_, row) => {
    const cells = columns.map((cells, at) => cells[row] + " ".repeat(widths[at] - widthOf(cells[row])));
    return `│ ${cells.join(" │ ")} │`;
  });
  return [rule("┌┬┐"), head, rule("├┼┤"), ...rows, rule("└┴┘")].join("\n");
}

function printTime(label, values) {
  need(started.has(label), "this console.timeEnd");
  const [seconds, nanoseconds] = process.hrtime(started.get(label));
  const time = seconds * 1000 + nanoseconds / 1e6;
  need(time < 60000, "this console.timeEnd");
  const shown = time < 1000 ? `${Number(time.toFixed(3))}ms` : `${(time / 1000).toFixed(3)}s`;
  console.log("%s: %s", label, shown, ...values);
}

const console = {
  log: (...values) => print(stdout, format(...values)),
  info: (...values) => print(stdout, format(...values)),
  debug: (...values) => print(stdout, format(...values)),
  warn: (...values) => print(stderr, roughlyIfPinned(() => format(...values))),
  error: (...values) => print(stderr, roughlyIfPinned(() => format(...values))),
  dir(value, options) {
    const text = inspect(value, options);
    // node leaves custom inspect functions out here, which are how it shows these.
    need(!/<Buffer|URL/.test(text) && !value?.[inspect.custom], "this console.dir");
    print(stdout, text);
  },
  assert(condition, ...values) {
    if (condition) return;
    values[0] = `Assertion failed${values.length === 0 ? "" : `: ${values[0]}`}`;
    console.warn(...values);
  },
  count(label = "default") {
    const name = `${label}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    console.log(`${name}: ${counts.get(name)}`);
  },
  countReset: (label = "default") => need(counts.delete(`${label}`), "this console.countReset"),
  group(...values) {
    if (values.length > 0) console.log(...values);
    indent += "  ";
  },
  groupCollapsed: (...values) => console.group(...values),
  groupEnd: () => void (indent = indent.slice(2)),
  table(data, wanted) {
    need(wanted === undefined || Array.isArray(wanted), "this console.table");
    console.log(typeof data === "object" && data ? drawTable(columnsOf(data, wanted)) : data);
  },
  time(label = "default") {
    need(!started.has(`${label}`), "this console.time");
    started.set(`${label}`, process.hrtime());
  },
  timeLog: (label = "default", ...values) => printTime(`${label}`, values),
  timeEnd(label = "default") {
    printTime(`${label}`, []);
    started.delete(`${label}`);
  },
  clear() {},
};

Object.defineProperty(console, Symbol.toStringTag, { value: "console" });
module.exports = console;
