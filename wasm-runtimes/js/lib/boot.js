// Loads the library, whose files are CommonJS modules that also see `host`, from c/.
(host) => {
  // A job may declare its own `Map` or `Set`, and the library must not see that.
  const OWN = `{ Array, ArrayBuffer, BigInt, Boolean, DataView, Date, Error, Int32Array, JSON, Map, Math, Number, Object,
    Promise, Proxy, Reflect, RegExp, Set, String, Symbol, TypeError, Uint8Array, WeakMap, parseFloat, parseInt }`.replace("\n", "");
  const loaded = new Map();
  function require(path) {
    const name = path.slice("./".length);
    if (!loaded.has(name)) {
      const source = host.readLibrary(name);
      const wrapped = `(module, exports, require, host) => { "use strict"; const ${OWN} = globalThis; {${source}\n}}`;
      const code = host.compile(wrapped, name, false);
      if (!code) throw new SyntaxError(`${name} is not well formed`);
      const module = { exports: {} };
      loaded.set(name, module);
      host.run(code)(module, module.exports, require, host);
    }
    return loaded.get(name).exports;
  }
  return require("./main.js");
};
