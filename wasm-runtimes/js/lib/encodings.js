// Between text and bytes.
const { climb, need, hasOnly, foreign, define } = require("./climb.js");

const BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

const toUtf8 = (text) => new Uint8Array(host.toUtf8(text.toWellFormed()));

function fromUtf8(bytes) {
  const text = host.fromUtf8(bytes);
  const isSound = text.length === bytes.length || toUtf8(text).length === bytes.length;
  if (!isSound || text.includes("\ufffd") || !text.isWellFormed()) {
    // Only replacement characters that were there already may be in it.
    const again = toUtf8(text);
    const isSame = again.length === bytes.length && again.every((byte, at) => byte === bytes[at]);
    need(isSame, "decoding bytes that are not UTF-8");
  }
  return text;
}

function fromLatin1(bytes) {
  const pieces = [];
  for (let at = 0; at < bytes.length; at += 8192) {
    pieces.push(String.fromCharCode.apply(null, bytes.subarray(at, at + 8192)));
  }
  return pieces.join("");
}

const toLatin1 = (text) => new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));

function encodeBase64(bytes) {
  const digits = [];
  for (let at = 0; at < bytes.length; at += 3) {
    const bits = (bytes[at] << 16) | (bytes[at + 1] << 8) | bytes[at + 2];
    for (let index = 0; index < 4; index++) {
      digits.push(at + index > bytes.length ? "=" : BASE64[(bits >> (18 - 6 * index)) & 63]);
    }
  }
  return digits.join("");
}

function decodeBase64(text) {
  const digits = text.replace(/[ \t\r\n]/g, "").replace(/==?$/, "");
  need(!/[^\w+/-]/.test(digits), "decoding malformed base64");
  const plain = digits.replaceAll("-", "+").replaceAll("_", "/");
  return new Uint8Array((digits.length * 3) >> 2).map((_, at) => {
    const [index, skipped] = [Math.floor((at * 4) / 3), (at % 3) * 2];
    return ((BASE64.indexOf(plain[index]) << 6) | BASE64.indexOf(plain[index + 1])) >> (4 - skipped);
  });
}

function decodeHex(text) {
  need(!/[^\da-f]/i.test(text), "decoding malformed hex");
  return new Uint8Array(text.length >> 1).map((_, at) => parseInt(text.substr(2 * at, 2), 16));
}

const encodeHex = (bytes) => Array.from(bytes, (it) => it.toString(16).padStart(2, "0")).join("");
const forUrls = (text) => text.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

const UTF8 = { toBytes: toUtf8, toText: fromUtf8 };
const LATIN1 = { toBytes: toLatin1, toText: fromLatin1 };
const ENCODINGS = new Map([
  ["utf8", UTF8],
  ["utf-8", UTF8],
  ["latin1", LATIN1],
  ["binary", LATIN1],
  ["ascii", { toBytes: toLatin1, toText: (bytes) => fromLatin1(bytes.map((byte) => byte & 127)) }],
  ["hex", { toBytes: decodeHex, toText: encodeHex }],
  ["base64", { toBytes: decodeBase64, toText: encodeBase64 }],
  ["base64url", { toBytes: decodeBase64, toText: (bytes) => forUrls(encodeBase64(bytes)) }],
]);

const encodingOf = (name = "utf8") =>
  ENCODINGS.get(typeof name === "string" && name.toLowerCase()) ?? climb("this encoding");

const isBytes = (value) => host.classOf(value) === "Uint8Array";

// The real getters, which buffer.js replaces.
const [bufferOf, offsetOf] = ["buffer", "byteOffset"].map((key) => {
  const { get } = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(Uint8Array.prototype), key);
  return Function.prototype.call.bind(get);
});
// The memory of any typed array.
const bytesIn = (array) => new Uint8Array(bufferOf(array), offsetOf(array), array.byteLength);

// What a write of `data` sends.
function bytesOf(data, encoding) {
  if (typeof data === "string") return encodingOf(encoding ?? undefined).toBytes(data);
  need(isBytes(data), "writing what is neither text nor bytes");
  return data;
}

class TextEncoder {
  get encoding() {
    return "utf-8";
  }
  encode(text = "") {
    return toUtf8(`${text}`);
  }
}

class TextDecoder {
  constructor(label = "utf-8", options = undefined) {
    need(/^utf-?8$/i.test(label) && hasOnly(options), "this TextDecoder");
  }
  get encoding() {
    return "utf-8";
  }
  decode(input = new Uint8Array(), options = undefined) {
    const bytes = host.classOf(input) === "ArrayBuffer" ? new Uint8Array(input) : input;
    need(isBytes(bytes) && hasOnly(options), "this TextDecoder");
    return fromUtf8(bytes).replace(/^\ufeff/, "");
  }
}

for (const { name, prototype } of [TextEncoder, TextDecoder]) {
  foreign.add(prototype);
  define(prototype, { [Symbol.toStringTag]: name });
}

function btoa(text) {
  need(typeof text === "string" && !/[^\0-\xff]/.test(text), "this btoa");
  return encodeBase64(toLatin1(text));
}

function atob(text) {
  const [, digits, padding] = /^([A-Za-z\d+/]*)(={0,2})$/.exec(text) ?? climb("this atob");
  need(padding ? text.length % 4 === 0 : digits.length % 4 !== 1, "this atob");
  return fromLatin1(decodeBase64(digits));
}

module.exports = { toUtf8, fromUtf8, encodingOf, isBytes, bufferOf, offsetOf, bytesIn, bytesOf };
module.exports.globals = { TextEncoder, TextDecoder, atob, btoa };
