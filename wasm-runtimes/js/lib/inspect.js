// `util.inspect`, for the values that it can show exactly as node does.
const { climb, need, hasOnly, isForeign } = require("./climb.js");
const { stackOf } = require("./errors.js");
const { arrange } = require("./layout.js");

const { getOwnPropertyDescriptor, getPrototypeOf, hasOwn } = Object;
const CUSTOM = Symbol.for("nodejs.util.inspect.custom");
const DEFAULTS = {
  depth: 2,
  compact: 3,
  breakLength: 80,
  maxArrayLength: 100,
  maxStringLength: 10000,
  sorted: false,
  colors: false,
  showHidden: false,
};
const ESCAPES = { "\b": "\\b", "\t": "\\t", "\n": "\\n", "\f": "\\f", "\r": "\\r", "\\": "\\\\" };
// Whether each is shown, be it enumerable or not.
const ERROR_KEYS = new Map(Object.entries({ name: false, message: false, stack: false, cause: true, errors: true }));
const BOXES = { Number, String, Boolean, Symbol, BigInt };

const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const showNumber = (number) => (Object.is(number, -0) ? "-0" : `${number}`);
const isIndex = (key) => typeof key === "string" && /^(0|[1-9]\d*)$/.test(key);
const isEnumerable = (object, key) => Object.prototype.propertyIsEnumerable.call(object, key);

function escape(text, mark) {
  return text.replace(/[\0-\x1f'\\\x7f-\x9f\p{Surrogate}]/gu, (character) => {
    if (character === "'") return mark === "'" ? "\\'" : "'";
    const code = character.charCodeAt(0).toString(16);
    if (code.length === 4) return `\\u${code}`;
    return ESCAPES[character] ?? `\\x${code.toUpperCase().padStart(2, "0")}`;
  });
}

function quote(text) {
  const isFree = (mark) => !text.includes(mark) && !(mark === "`" && text.includes("${"));
  const mark = ["'", '"', "`"].find(isFree) ?? "'";
  return mark + escape(text, mark) + mark;
}

function showPrimitive(context, value) {
  if (typeof value === "number") return showNumber(value);
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value !== "string") return String(value);
  const more = value.length - context.maxStringLength;
  const text = more > 0 ? value.slice(0, context.maxStringLength) : value;
  const isLong = text.length > 16 && text.length > context.breakLength - context.indent - 4;
  const lines = isLong ? text.split(/(?<=\n)/) : [text];
  const rest = more > 0 ? `... ${plural(more, "more character")}` : "";
  return lines.map(quote).join(` +\n${" ".repeat(context.indent + 2)}`) + rest;
}

// The name of its class, or null if it has no prototype.
function classNameOf(value) {
  for (let object = value; object; object = getPrototypeOf(object)) {
    need(!isForeign(object), "showing this object");
    const maker = getOwnPropertyDescriptor(object, "constructor")?.value;
    if (typeof maker === "function" && maker.name !== "" && maker.prototype) {
      if (value instanceof maker) return String(maker.name);
    }
  }
  return getPrototypeOf(value) === null ? null : climb("showing this object");
}

function titleOfFunction(value, className, tag) {
  need(tag === "" && className?.endsWith("Function"), "showing this function");
  need(!host.isLibraryFunction(value) && typeof value.name === "string", "showing this function");
  if (host.classOf(value) === "Function" && hasOwn(value, "prototype")) {
    const isClass = !getOwnPropertyDescriptor(value, "prototype").writable && /^class\b/.test(value);
    const parent = getPrototypeOf(value).name;
    const name = (hasOwn(value, "name") && value.name) || "(anonymous)";
    if (isClass) return `[class ${name}${parent ? ` extends ${parent}` : ""}]`;
  }
  return `[${className}${value.name ? `: ${value.name}` : " (anonymous)"}]`;
}

function nested(context, value, level) {
  context.indent += 2;
  const text = show(context, value, level);
  context.indent -= 2;
  return text;
}

function showSlot(context, object, key, level) {
  const { value, get, set } = getOwnPropertyDescriptor(object, key);
  if (get || set) return `[${[get && "Getter", set && "Setter"].filter(Boolean).join("/")}]`;
  return nested(context, value, level);
}

function showKey(key) {
  if (typeof key === "symbol") return `[${escape(key.toString(), "'")}]`;
  if (key === "__proto__") return "['__proto__']";
  return /^[a-zA-Z_]\w*$/.test(key) ? key : quote(key);
}

function listArray(context, array, level) {
  const entries = [];
  let at = 0;
  while (at < array.length && entries.length < context.maxArrayLength) {
    const start = at;
    while (at < array.length && !hasOwn(array, at)) at++;
    if (at > start) entries.push(`<${plural(at - start, "empty item")}>`);
    else entries.push(showSlot(context, array, at++, level));
  }
  return at < array.length ? [...entries, `... ${plural(array.length - at, "more item")}`] : entries;
}

function listSome(context, items, showItem) {
  const entries = items.slice(0, context.maxArrayLength).map(showItem);
  const more = items.length - entries.length;
  return more > 0 ? [...entries, `... ${plural(more, "more item")}`] : entries;
}

// What comes before and around its entries. `list` gives those that are not properties.
function shapeOf(context, value, kind, className, tag) {
  const isBare = className === null && kind === "Object";
  need(className !== null || isBare, "showing this object");
  const prefix = (size = "") =>
    `${isBare ? "[Object: null prototype]" : className}${size} ${tag && `[${tag}] `}`;
  const shape = { base: "", open: "{", close: "}", title: prefix().trimEnd() };
  const listed = (open, list) => ({ ...shape, open, list });
  if (kind === "Array" || (ArrayBuffer.isView(value) && kind !== "DataView")) {
    const isPlain = className === "Array" && tag === "";
    const open = `${isPlain ? "" : prefix(`(${value.length})`)}[`;
    return { ...listed(open, (level) => listArray(context, value, level)), close: "]", array: value };
  }
  if (kind === "Set" || kind === "Map") {
    const items = [...(kind === "Set" ? Set : Map).prototype.entries.call(value)];
    const showItem = (level) => (pair) =>
      pair.slice(kind === "Set" ? 1 : 0).map((it) => nested(context, it, level)).join(" => ");
    const open = `${prefix(`(${items.length})`)}{`;
    const list = (level) => listSome(context, items, showItem(level));
    return { ...listed(open, list), isEmpty: items.length === 0 };
  }
  if (typeof value === "function") return { ...shape, base: titleOfFunction(value, className, tag) };
  if (value instanceof Error) {
    return { ...shape, base: stackOf(value, className).replaceAll("\n", `\n${" ".repeat(context.indent)}`) };
  }
  const own = className === kind && tag === "" ? "" : prefix();
  switch (kind) {
    case "Object":
      return { ...shape, open: `${own}{` };
    case "RegExp":
      return { ...shape, base: own + RegExp.prototype.toString.call(value) };
    case "Date":
      return { ...shape, base: own + (Date.prototype.toJSON.call(value) ?? "Invalid Date") };
    case "WeakSet":
    case "WeakMap":
      return listed(`${prefix()}{`, () => ["<items unknown>"]);
    case "Promise":
      return listed(`${prefix()}{`, (level) => {
        const [state, result] = host.promiseState(value);
        if (state === 0) return ["<pending>"];
        return [(state === 2 ? "<rejected> " : "") + nested(context, result, level)];
      });
    case "Generator":
    case "AsyncGenerator":
      return { ...shape, open: `Object [${kind}] {`, title: `Object [${kind}]` };
  }
  need(hasOwn(BOXES, kind) && own === "", `showing this ${kind}`);
  const plain = BOXES[kind].prototype.valueOf.call(value);
  return { ...shape, base: `[${kind}: ${showPrimitive({ ...context, breakLength: 1e9 }, plain)}]` };
}

function showObject(context, value, level) {
  const [kind, className] = [host.classOf(value), classNameOf(value)];
  need(!hasOwn(value, Symbol.toStringTag), "showing this object");
  const named = value[Symbol.toStringTag];
  const tag = typeof named === "string" && named !== className ? named : "";
  const shape = shapeOf(context, value, kind, className, tag);
  let keys = Reflect.ownKeys(value);
  if (shape.array || kind === "String") keys = keys.slice(keys.findLastIndex(isIndex) + 1);
  const isShown = (key) =>
    value instanceof Error && ERROR_KEYS.has(key) ? ERROR_KEYS.get(key) : isEnumerable(value, key);
  keys = keys.filter(isShown);
  const isEmpty = shape.array ? value.length === 0 : (shape.isEmpty ?? !shape.list);
  if (keys.length === 0 && isEmpty) return shape.base || shape.open + shape.close;
  if (level > context.depth) {
    need(kind !== "RegExp", "showing this RegExp");
    return className === null ? shape.title : `[${shape.title}]`;
  }
  context.seen.push(value);
  context.lastLevel = level;
  const entries = shape.list?.(level + 1) ?? [];
  const fixed = shape.array ? entries.length : 0;
  for (const key of keys) {
    const name = isEnumerable(value, key) ? showKey(key) : `[${key}]`;
    entries.push(`${name}: ${showSlot(context, value, key, level + 1)}`);
  }
  context.seen.pop();
  if (context.sorted) entries.push(...entries.splice(fixed).sort());
  const number = context.circular.indexOf(value) + 1;
  if (number > 0) shape.base = `<ref *${number}> ${shape.base}`.trimEnd();
  return arrange(context, entries, shape, level);
}

function show(context, value, level) {
  if (Object(value) !== value) return showPrimitive(context, value);
  need(host.classOf(value) !== "Proxy", "showing this object");
  const custom = value[CUSTOM];
  if (typeof custom === "function" && value.constructor?.prototype !== value) {
    // Its options and its `inspect` would have to be whole.
    need(host.isLibraryFunction(custom) || custom.length <= 1, "this custom inspect function");
    const shown = custom.call(value, context.depth - level);
    if (Object(shown) !== shown) return `${shown}`.replaceAll("\n", `\n${" ".repeat(context.indent)}`);
    if (shown !== value) return show(context, shown, level);
  }
  if (!context.seen.includes(value)) return showObject(context, value, level);
  if (!context.circular.includes(value)) context.circular.push(value);
  return `[Circular *${context.circular.indexOf(value) + 1}]`;
}

function inspect(value, options, ...more) {
  if (more.length > 0) options = { showHidden: options, depth: more[0], colors: more[1] };
  need(hasOnly(options, ...Object.keys(DEFAULTS)), "this option of inspect");
  const context = { ...DEFAULTS, ...options, indent: 0, lastLevel: 0, seen: [], circular: [] };
  for (const key of ["depth", "maxArrayLength", "maxStringLength"]) {
    if (context[key] === null) context[key] = Infinity;
    need(typeof context[key] === "number", "this option of inspect");
  }
  const { colors, showHidden, compact, sorted, maxArrayLength } = context;
  const isKnown = (compact === false || typeof compact === "number") && typeof sorted === "boolean";
  need(!colors && !showHidden && isKnown && maxArrayLength >= 0, "this option of inspect");
  return show(context, value, 0);
}
inspect.custom = CUSTOM;
for (const key of ["defaultOptions", "colors", "styles"]) {
  host.absent(inspect, key, `inspect.${key} needs node`, false);
}

module.exports = { inspect, showNumber, plural };
