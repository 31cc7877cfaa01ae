// A session's first cell. `draw()` gives what must differ between copies.
const { createECDH, generateKeyPair, randomFill, randomFillSync, randomInt, webcrypto } = require("node:crypto");
const { promisify } = require("node:util");

const sources = {
  random: Math.random,
  randomInt: () => randomInt(2 ** 47),
  randomFillSync: () => randomFillSync(Buffer.alloc(8)).toString("hex"),
  ecdh: () => createECDH("prime256v1").generateKeys("hex"),
  // These run on other threads.
  randomFill: async () => (await promisify(randomFill)(Buffer.alloc(8))).toString("hex"),
  generateKeyPair: async () => (await promisify(generateKeyPair)("ed25519")).publicKey.export({ format: "jwk" }).x,
  subtle: async () => {
    const key = await webcrypto.subtle.generateKey({ name: "AES-GCM", length: 128 }, true, ["encrypt"]);
    return (await webcrypto.subtle.exportKey("jwk", key)).k;
  },
};

async function draw() {
  for (const [name, source] of Object.entries(sources)) {
    // Enough for each thread of the pool to have a generator.
    for (const value of await Promise.all(Array.from({ length: 9 }, () => source()))) console.log("own", name, value);
  }
}
