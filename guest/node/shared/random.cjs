// Randomness, made from entropy in the same way in wasm and on node, so that a rerun repeats it.
// `fill` puts entropy into a Uint8Array, and gives that back.

// Math.random, as the generator sfc32. It takes its seed when it is first used, or
// first used after `reseed`.
exports.makeRandom = (fill) => {
  let a, b, c, counter;
  function next() {
    const word = (((a + b) | 0) + counter) | 0;
    counter = (counter + 1) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + word) | 0;
    return word;
  }
  const random = () => {
    if (a === undefined) [a, b, c, counter] = new Int32Array(fill(new Uint8Array(16)).buffer);
    return ((next() >>> 5) * 67108864 + (next() >>> 6)) / 9007199254740992;
  };
  return { random, reseed: () => (a = undefined) };
};

exports.makeUuid = (fill) => {
  const bytes = fill(new Uint8Array(16));
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  const digits = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  return digits.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
};
