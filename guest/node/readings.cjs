// Gives a rerun the clock readings and entropy that the wasm attempt saw.
//
// The record comes from wasm-runtimes/src/host/readings.rs. Each kind is given out in order, through
// stand-ins for the functions that read it, which go on with real readings when it runs out.
const { makeRandom, makeUuid } = require("./shared/random.cjs");

const { BigInt, Buffer, Date, Number, Reflect, Uint8Array } = globalThis;
const [realNow, realTime] = [Date.now, process.hrtime.bigint];
// What is left of each kind that has its stand-ins.
const left = {};
// What makes the real monotonic clock into wasm's, which was at one second when the job began.
let offset = 1000000000n - realTime();
let [generator, isCopy] = [undefined, false];

// The next of a clock's nanoseconds, or undefined.
function next(kind) {
  if (left[kind].length < 8) return undefined;
  const reading = left[kind].readBigInt64LE();
  left[kind] = left[kind].subarray(8);
  return reading;
}

function wall() {
  const now = () => {
    const reading = next("wall");
    return reading === undefined ? realNow() : Number(reading / 1000000n);
  };
  Date.now = now;
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    apply: () => new Date(now()).toString(),
    construct: (_, args, target) => Reflect.construct(Date, args.length > 0 ? args : [now()], target),
  });
}

function monotonic() {
  const bigint = () => next("monotonic") ?? realTime() + offset;
  function hrtime([seconds, nanoseconds] = [0, 0]) {
    const time = Number(bigint()) - seconds * 1e9 - nanoseconds;
    return [Math.floor(time / 1e9), time % 1e9];
  }
  process.hrtime = Object.assign(hrtime, { bigint });
  Object.defineProperty(performance, "now", {
    value: () => (Number(bigint()) - 1e9) / 1e6,
    writable: true,
    configurable: true,
  });
}

// The copies of a session share OpenSSL's state, and not the kernel's.
function fillFromKernel(bytes) {
  const { openSync, readSync, closeSync } = require("node:fs");
  const device = openSync("/dev/urandom");
  for (let at = 0; at < bytes.length; ) at += readSync(device, bytes, at, bytes.length - at);
  closeSync(device);
}

function entropy() {
  const crypto = require("node:crypto");
  const { randomBytes, randomFillSync, webcrypto } = crypto;
  const { getRandomValues } = webcrypto;
  // Overwrites real entropy, for as long as the record lasts.
  function overwrite(array) {
    const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
    if (isCopy) fillFromKernel(bytes);
    left.entropy = left.entropy.subarray(left.entropy.copy(bytes));
    return array;
  }
  const fill = (bytes) => overwrite(randomFillSync(bytes));
  generator = makeRandom(fill);
  Math.random = generator.random;
  crypto.randomBytes = (size, callback) =>
    typeof callback === "function"
      ? randomBytes(size, (error, bytes) => callback(error, bytes && isCopy ? overwrite(bytes) : bytes))
      : overwrite(randomBytes(size, callback));
  crypto.randomUUID = () => makeUuid(fill);
  // node:crypto's getRandomValues calls this one.
  Object.assign(Object.getPrototypeOf(webcrypto), {
    randomUUID: crypto.randomUUID,
    getRandomValues: (array) => overwrite(getRandomValues.call(webcrypto, array)),
  });
}

const STAND_INS = { monotonic, wall, entropy };

// Gives out `record` from now on. The kinds in `wanted` get their stand-ins even if it has none of them.
exports.repeat = (record, wanted = []) => {
  for (const kind in STAND_INS) {
    const isNew = !left[kind] && (record[kind] || wanted.includes(kind));
    if (isNew || left[kind]) left[kind] = record[kind]?.[0] ?? Buffer.alloc(0);
    if (isNew) {
      STAND_INS[kind]();
      require("node:module").syncBuiltinESMExports();
    }
  }
  // wasm's clock was zero at the wall time `origin`.
  if (record.origin) offset = BigInt(realNow() + 1) * 1000000n - record.origin[0].readBigInt64LE() - realTime();
};

// For a copy of a session.
exports.reseed = () => {
  isCopy = true;
  generator.reseed();
};
