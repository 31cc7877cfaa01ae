// Loads the library, whose files are CommonJS modules that also see `host`, from c/.
(host) => {
  const loaded = new Map();
  function require(path) {
    const name = path.slice("./".length);
    if (!loaded.has(name)) {
      const source = host.readLibrary(name);
      const wrapped = `(module, exports, require, host) => { "use strict"; ${source}\n}`;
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
