// The objects whose keys are made the same as node's.
const GLOBALS = `Object Function Array Number Boolean String Symbol BigInt Date Promise RegExp Error
  JSON Math Reflect ArrayBuffer SharedArrayBuffer DataView Uint8Array Map Set WeakMap WeakSet
  Buffer URL URLSearchParams TextEncoder TextDecoder`.split(/\s+/);
const MODULES = `assert assert/strict buffer console crypto events fs fs/promises module os path
  perf_hooks process readline readline/promises timers timers/promises url util
  util/types`.split(/\s+/);

const { getPrototypeOf } = Object;

function* languageHolders() {
  const named = GLOBALS.map((name) => [name, globalThis[name]]);
  for (const [name, object] of [...named, ["TypedArray", getPrototypeOf(Uint8Array)]]) {
    yield [name, object];
    if (object.prototype) yield [`${name}.prototype`, object.prototype];
  }
  yield ["Iterator.prototype", getPrototypeOf(getPrototypeOf([].values()))];
}

function* holders(load) {
  yield* languageHolders();
  for (const name of MODULES) yield [name, load(name)];
  yield ["EventEmitter.prototype", load("events").prototype];
  yield ["globalThis", globalThis];
}

module.exports = { languageHolders, holders };
