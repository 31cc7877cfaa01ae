// Keeps the copies of one node process from drawing the same random numbers.
const crypto = require("node:crypto");
const { dlopen } = require("node:os").constants;
const { makeRandom } = require("./shared/random.cjs");

const { Math, process } = globalThis;
const { randomFillSync, randomInt, randomUUID } = crypto;
// How many results node draws ahead for `randomInt` and for `randomUUID`.
const [CACHED_INTEGERS, CACHED_UUIDS] = [1024, 128];
let generator;

// V8's own generator cannot be reseeded. Call this before a program can take hold of it.
function replaceMathRandom(fill = randomFillSync) {
  generator = makeRandom(fill);
  Math.random = generator.random;
}

// Reseeds all of `node:crypto`, WebCrypto and TLS. It throws if this node takes no addon.
function reseedCrypto() {
  process.dlopen({ exports: {} }, `${__dirname}/reseed.node`, dlopen.RTLD_NOW);
  for (let count = 0; count < CACHED_INTEGERS; count++) randomInt(2);
  for (let count = 0; count < CACHED_UUIDS; count++) randomUUID();
}

function reseed() {
  reseedCrypto();
  generator?.reseed();
}

module.exports = { replaceMathRandom, reseedCrypto, reseed };
