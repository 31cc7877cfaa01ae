// Gives a rerun the clock readings and entropy that the wasm attempt saw.
//
// The record comes from wasm-runtimes/src/host/readings.rs. Each kind is given out in order, through
// stand-ins for the functions that read it, which go on with real readings when it runs out.
const { makeRandom, makeUuid } = require("./shared/random.cjs");

// Gives the next of the record's nanoseconds, or undefined.
function reader(record) {
  let at = 0;
  return () => (at + 8 <= record.length ? record.readBigInt64LE((at += 8) - 8) : undefined);
}

function repeatWall(next) {
  const [Real, realNow] = [Date, Date.now];
  const now = () => {
    const reading = next();
    return reading === undefined ? realNow() : Number(reading / 1000000n);
  };
  Real.now = now;
  globalThis.Date = Real.prototype.constructor = new Proxy(Real, {
    apply: () => new Real(now()).toString(),
    construct: (_, args, target) => Reflect.construct(Real, args.length > 0 ? args : [now()], target),
  });
}

// wasm's clock was zero at the wall time `origin`, and at one second when the job began.
function repeatMonotonic(next, origin) {
  const real = process.hrtime.bigint;
  const offset = BigInt(Date.now() + 1) * 1000000n - origin - real();
  const bigint = () => next() ?? real() + offset;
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

function repeatEntropy(record) {
  const crypto = require("node:crypto");
  const { randomBytes, randomFillSync, webcrypto } = crypto;
  const { getRandomValues } = webcrypto;
  let left = record;
  // Overwrites real entropy, for as long as the record lasts.
  function overwrite(array) {
    left = left.subarray(left.copy(new Uint8Array(array.buffer, array.byteOffset, array.byteLength)));
    return array;
  }
  const fill = (bytes) => overwrite(randomFillSync(bytes));
  Math.random = makeRandom(fill);
  crypto.randomBytes = (size, callback) => (callback ? randomBytes(size, callback) : overwrite(randomBytes(size)));
  crypto.randomUUID = () => makeUuid(fill);
  // node:crypto's getRandomValues calls this one.
  Object.assign(Object.getPrototypeOf(webcrypto), {
    randomUUID: crypto.randomUUID,
    getRandomValues: (array) => overwrite(getRandomValues.call(webcrypto, array)),
  });
}

exports.repeat = ({ wall, monotonic, origin, entropy }) => {
  if (monotonic) repeatMonotonic(reader(monotonic), origin.readBigInt64LE());
  if (wall) repeatWall(reader(wall));
  if (entropy) repeatEntropy(entropy);
  require("node:module").syncBuiltinESMExports();
};
