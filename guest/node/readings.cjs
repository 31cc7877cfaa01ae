// Gives a rerun the clock readings and entropy that the wasm attempt saw.
//
// The record comes from wasm-runtimes/src/host/readings.rs. Each kind is given out in order, through
// stand-ins for the functions that read it, which go on with real readings when it runs out.
const generators = require("./generators.cjs");
const { makeUuid } = require("./shared/random.cjs");

const { BigInt, Buffer, Date, Number, Reflect, Uint8Array } = globalThis;
const [realNow, realTime] = [Date.now, process.hrtime.bigint];
// What is left of each kind that has its stand-ins.
const left = {};
// What makes the real monotonic clock into wasm's, which was at one second when the job began.
let offset = 1000000000n - realTime();

// A program that reads a clock this often, with no pause of these nanoseconds, is waiting on it.
// wasm-runtimes/js/lib/clocks.js has the same.
const [BUSY_READINGS, PAUSE] = [100, 5000000n];
// For each clock, the first reading since such a pause, when it was given out, and how many have been.
const waits = {};

// Makes such a wait last as long as it did in wasm, since timers go by the real time.
function keepPace(kind, reading) {
  let now = realTime();
  if (!waits[kind] || now - waits[kind].last >= PAUSE) waits[kind] = { first: reading, start: now, count: 0 };
  const wait = waits[kind];
  if (++wait.count > BUSY_READINGS) while (now - wait.start < reading - wait.first) now = realTime();
  wait.last = now;
}

// The next of a clock's nanoseconds, or undefined.
function next(kind) {
  if (left[kind].length < 8) return undefined;
  const reading = left[kind].readBigInt64LE();
  left[kind] = left[kind].subarray(8);
  keepPace(kind, reading);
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

function entropy() {
  const crypto = require("node:crypto");
  const { randomBytes, randomFillSync, webcrypto } = crypto;
  const { getRandomValues } = webcrypto;
  // Overwrites real entropy, for as long as the record lasts.
  function overwrite(array) {
    const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
    left.entropy = left.entropy.subarray(left.entropy.copy(bytes));
    return array;
  }
  const fill = (bytes) => overwrite(randomFillSync(bytes));
  generators.replaceMathRandom(fill);
  crypto.randomBytes = (size, callback) =>
    callback === undefined ? overwrite(randomBytes(size)) : randomBytes(size, callback);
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
    delete waits[kind];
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
