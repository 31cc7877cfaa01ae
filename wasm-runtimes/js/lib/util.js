// `node:util`.
const { need, define } = require("./climb.js");
const { TextEncoder, TextDecoder } = require("./encodings.js").globals;
const { format } = require("./format.js");
const { inspect } = require("./inspect.js");
const { isEqual, isTyped } = require("./values.js");

function promisify(original) {
  need(typeof original === "function", "this promisify");
  if (original[promisify.custom]) return original[promisify.custom];
  function promising(...args) {
    return new Promise((resolve, reject) => {
      original.call(this, ...args, (error, value) => (error ? reject(error) : resolve(value)));
    });
  }
  delete promising.length;
  delete promising.name;
  return Object.defineProperties(promising, Object.getOwnPropertyDescriptors(original));
}
promisify.custom = Symbol.for("nodejs.util.promisify.custom");

function inherits(child, parent) {
  need(child?.prototype && parent?.prototype, "this inherits");
  define(child, { super_: parent });
  Object.setPrototypeOf(child.prototype, parent.prototype);
}

const types = { isTypedArray: isTyped, isNativeError: (value) => host.classOf(value) === "Error" };
for (const kind of ["Date", "RegExp", "Map", "Set", "Promise", "Uint8Array", "ArrayBuffer"]) {
  types[`is${kind}`] = (value) => host.classOf(value) === kind;
}

const isDeepStrictEqual = (a, b) => isEqual(a, b);
module.exports = { format, inspect, promisify, inherits, isDeepStrictEqual, types, TextEncoder, TextDecoder };
