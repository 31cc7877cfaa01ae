// `Buffer`.
const { climb, need, define } = require("./climb.js");
const { encodingOf, isBytes, bufferOf, offsetOf } = require("./encodings.js");

class Bytes extends Uint8Array {}

function Buffer() {
  climb("calling Buffer itself");
}
Buffer.prototype = Bytes.prototype;
Buffer.prototype.constructor = Buffer;
Object.setPrototypeOf(Buffer, Uint8Array);
Object.defineProperty(Buffer, Symbol.species, { value: Bytes, configurable: true });

// node cuts most Buffers that are shorter than this from a shared pool, which only their `buffer` and
// `byteOffset` show. `unpooled` has the memory of those that it would not.
const LEAST_UNPOOLED = 4096;
const unpooled = new WeakSet();
const ownMemory = (bytes) => (unpooled.add(bufferOf(bytes)), bytes);

function needUnpooled(array) {
  const memory = bufferOf(array);
  need(!(array instanceof Buffer) || memory.byteLength >= LEAST_UNPOOLED || unpooled.has(memory), "the pool of Buffers");
  return array;
}
define(Object.getPrototypeOf(Uint8Array.prototype), {
  get buffer() {
    return bufferOf(needUnpooled(this));
  },
  get byteOffset() {
    return offsetOf(needUnpooled(this));
  },
});

const view = (bytes) => new Bytes(bufferOf(bytes), offsetOf(bytes), bytes.length);
const isIndex = (value, most = 2 ** 30) => Number.isInteger(value) && value >= 0 && value <= most;
const { fill, subarray } = Uint8Array.prototype;

function compare(a, b, ...more) {
  need(isBytes(a) && isBytes(b) && more.length === 0, "this Buffer.compare");
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  return Math.sign((a[at] ?? -1) - (b[at] ?? -1));
}

Object.assign(Buffer, {
  from(value, how, length) {
    if (typeof value === "string") {
      return view(encodingOf(typeof how === "string" ? how : undefined).toBytes(value));
    }
    if (host.classOf(value) === "ArrayBuffer" && how === undefined && length === undefined) {
      return ownMemory(new Bytes(value));
    }
    need(Array.isArray(value) || isBytes(value), "this Buffer.from");
    return new Bytes(value);
  },
  alloc(size, filling = 0) {
    need(isIndex(size), "this Buffer.alloc");
    return ownMemory(new Bytes(size)).fill(filling);
  },
  allocUnsafe(size) {
    need(isIndex(size), "this Buffer.allocUnsafe");
    return new Bytes(size);
  },
  isBuffer: (value) => value instanceof Buffer,
  byteLength(value, encoding) {
    if (isBytes(value)) return value.length;
    need(typeof value === "string" && encodingOf(encoding) === encodingOf(), "this byteLength");
    return encodingOf().toBytes(value).length;
  },
  concat(list, length) {
    need(Array.isArray(list) && list.every(isBytes) && length === undefined, "this Buffer.concat");
    const all = new Bytes(list.reduce((sum, bytes) => sum + bytes.length, 0));
    list.reduce((at, bytes) => (all.set(bytes, at), at + bytes.length), 0);
    return all;
  },
  compare,
});

Object.assign(Buffer.prototype, {
  toString(encoding, start = 0, end = this.length) {
    need(isIndex(start) && isIndex(end), "this Buffer.toString");
    return encodingOf(encoding).toText(subarray.call(this, start, end));
  },
  toJSON() {
    return { type: "Buffer", data: [...this] };
  },
  equals(other) {
    return compare(this, other) === 0;
  },
  compare(other, ...more) {
    return compare(this, other, ...more);
  },
  subarray(start, end) {
    return subarray.call(this, start, end);
  },
  slice(start, end) {
    return subarray.call(this, start, end);
  },
  fill(value, start = 0, end = this.length) {
    need(typeof value === "number" && isIndex(start) && isIndex(end, this.length), "this fill");
    return fill.call(this, value, start, end);
  },
  copy(target, to = 0, start = 0, end = this.length) {
    const isInside = isBytes(target) && isIndex(to, target.length) && isIndex(start, this.length);
    need(isInside && isIndex(end), "this Buffer.copy");
    const part = subarray.call(this, start, Math.min(end, start + target.length - to));
    target.set(part, to);
    return part.length;
  },
  write(text, at = 0, ...more) {
    const bytes = typeof text === "string" && more.length === 0 && encodingOf().toBytes(text);
    need(bytes && isIndex(at, this.length - bytes.length), "this Buffer.write");
    this.set(bytes, at);
    return bytes.length;
  },
  indexOf(value, start = 0, ...more) {
    const wanted = isIndex(value, 255) ? [value] : Buffer.from(value);
    need(wanted.length > 0 && isIndex(start) && more.length === 0, "this Buffer.indexOf");
    for (let at = start; at + wanted.length <= this.length; at++) {
      if (wanted.every((byte, index) => this[at + index] === byte)) return at;
    }
    return -1;
  },
  includes(...args) {
    return this.indexOf(...args) >= 0;
  },
  [Symbol.for("nodejs.util.inspect.custom")]() {
    const more = this.length - 50;
    const rest = more > 0 ? ` ... ${more} more byte${more > 1 ? "s" : ""}` : "";
    need(Object.keys(this).length === this.length, "showing a Buffer with properties");
    return `<Buffer ${this.toString("hex", 0, 50).replace(/..(?!$)/g, "$& ")}${rest}>`;
  },
});

// readUInt16LE, writeDoubleBE and their like.
function addNumber(names, type, size, fits) {
  for (const order of size === 1 ? [""] : ["LE", "BE"]) {
    const place = (bytes, at) => {
      need(isIndex(at, bytes.length - size), "a place outside a Buffer");
      return new DataView(bufferOf(bytes), offsetOf(bytes) + at, size);
    };
    for (const name of names) {
      Buffer.prototype[`read${name}${order}`] = function (at = 0) {
        return place(this, at)[`get${type}`](0, order === "LE");
      };
      Buffer.prototype[`write${name}${order}`] = function (value, at = 0) {
        need(typeof value === "number" && fits(value), "a number that does not fit");
        place(this, at)[`set${type}`](0, value, order === "LE");
        return at + size;
      };
    }
  }
}
for (const bits of [8, 16, 32]) {
  const within = (least) => (value) => value >= least && value <= least + 2 ** bits - 1;
  addNumber([`UInt${bits}`, `Uint${bits}`], `Uint${bits}`, bits / 8, within(0));
  addNumber([`Int${bits}`], `Int${bits}`, bits / 8, within(-(2 ** (bits - 1))));
}
addNumber(["Float"], "Float32", 4, () => true);
addNumber(["Double"], "Float64", 8, () => true);

module.exports = { Buffer, view };
