// The random functions of `node:crypto` and of the global `crypto`. guest/node/readings.cjs repeats them.
const { Buffer } = require("./buffer.js");
const { need, partial } = require("./climb.js");
const { bytesIn } = require("./encodings.js");
const { makeUuid } = require("./random.cjs");

function randomUUID(options) {
  need(options === undefined, "this randomUUID");
  return makeUuid(host.fillWithEntropy);
}

function getRandomValues(array) {
  const isWhole = /^(Big)?(Int|Uint)\d+(Clamped)?Array$/.test(host.classOf(array));
  need(isWhole && array.byteLength <= 65536, "this getRandomValues");
  host.fillWithEntropy(bytesIn(array));
  return array;
}

function randomBytes(size, callback) {
  need(callback === undefined, "this randomBytes");
  return host.fillWithEntropy(Buffer.alloc(size));
}

const webcrypto = partial("crypto", { randomUUID, getRandomValues });
module.exports = { randomUUID, getRandomValues, randomBytes, webcrypto };
