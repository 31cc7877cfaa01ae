// `import()`, which settles when node's would.
const { need } = require("./climb.js");
const { later } = require("./loop.js");

// The promises' callbacks that node's loader adds to the engine's own, for a name that this importer has
// used before, and for any other name of a module that needs no reading.
const [KNOWN_TICKS, NEW_TICKS] = [4, 12];
// node reads a module's file as `readFile` does.
const READ_STEPS = 4;

const used = new Set();
const read = new Set();

// Says that a module has been found, by `import` in either form.
function noteImport(name, importer, found) {
  used.add(`${importer}\0${name}`);
  if (found[0] === "/") read.add(found);
}

// `resolve` gives a module's real path, or a name that begins with `node:`.
async function importLater(name, importer, resolve) {
  need(typeof name === "string" && importer !== undefined, "this import()");
  const found = resolve(name, importer);
  if (found[0] === "/" && !read.has(found)) {
    await new Promise((done) => later(done, READ_STEPS));
  } else {
    const ticks = used.has(`${importer}\0${name}`) ? KNOWN_TICKS : NEW_TICKS;
    for (let count = 0; count < ticks; count++) await undefined;
  }
  return host.load(name, importer);
}

module.exports = { noteImport, importLater, hasReadFile: () => read.size > 0 };
