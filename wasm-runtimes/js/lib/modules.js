// Loading node's modules and the job's own files, as CommonJS or as ES modules.
const { climb, climbForModule, need, partial } = require("./climb.js");
const { noteSource } = require("./errors.js");
const { kindOf, readFile } = require("./fs.js");
const { noteImport, importLater } = require("./imports.js");
const { absent } = require("./names.js");
const { dirname, extname, resolve } = require("./path.js");
const { fileURLToPath } = require("./url.js");

// node's modules by name, which main.js fills in.
const builtins = Object.create(null);
const loaded = new Map();
let mainModule;

const isPath = (name) => /^(\/|\.\.?(\/|$))/.test(name);
const builtin = (name) => builtins[name.replace(/^node:/, "")] ?? climbForModule(name);

function readText(file) {
  try {
    return readFile(file, "utf8").replace(/^\ufeff/, "");
  } catch {
    climb(`reading ${file}`);
  }
}

function readJson(file) {
  try {
    return JSON.parse(readText(file));
  } catch {
    climb(`the error in ${file}`);
  }
}

// "module", "commonjs", or undefined if its syntax decides.
function formatOf(file) {
  const extension = extname(file);
  if (extension !== ".js") return { ".mjs": "module", ".cjs": "commonjs" }[extension] ?? climb(`loading ${file}`);
  for (let folder = dirname(file); folder !== "/"; folder = dirname(folder)) {
    if (kindOf(`${folder}/package.json`) === "file") {
      const type = readJson(`${folder}/package.json`)?.type;
      return type === "module" || type === "commonjs" ? type : undefined;
    }
  }
  return undefined;
}

function compileCommonJs(source, file) {
  noteSource(file, source);
  const body = source.replace(/^#!/, "//");
  return host.compile(`(function (exports, require, module, __filename, __dirname) {${body}\n})`, file, false);
}

function runCommonJs(code, file, isMain) {
  const fields = { id: isMain ? "." : file, path: dirname(file), exports: {}, filename: file, loaded: false };
  const module = partial("module", fields);
  if (isMain) mainModule = module;
  loaded.set(file, fields);
  try {
    host.run(code).call(fields.exports, fields.exports, makeRequire(file), module, file, fields.path);
  } catch (error) {
    loaded.delete(file);
    throw error;
  }
  fields.loaded = true;
}

function requireFile(name, from) {
  const path = resolve(dirname(from), name);
  const files = /(^|\/)\.{0,2}$/.test(name) ? [] : [path, `${path}.js`, `${path}.json`];
  let found = files.find((file) => kindOf(file) === "file");
  if (!found && !kindOf(`${path}/package.json`) && kindOf(`${path}/index.js`)) found = `${path}/index.js`;
  const file = found ? host.realpath(found) : climbForModule(name);
  if (!loaded.has(file) && extname(file) === ".json") {
    loaded.set(file, { exports: readJson(file), loaded: true });
  } else if (!loaded.has(file)) {
    const code = formatOf(file) !== "module" && compileCommonJs(readText(file), file);
    runCommonJs(code || climb(`requiring ${name}, which is not CommonJS,`), file, false);
  }
  // node warns of what is read too early in a cycle.
  need(loaded.get(file).loaded, "a cycle of requires");
  return loaded.get(file).exports;
}

function makeRequire(from) {
  function require(name) {
    need(typeof name === "string", "this require");
    return isPath(name) ? requireFile(name, from) : builtin(name);
  }
  require.main = mainModule;
  for (const key of ["resolve", "extensions", "cache"]) host.absent(require, key, `require.${key} needs node`, true);
  return require;
}

function createRequire(from) {
  const file = typeof from === "string" && from[0] === "/" ? from : fileURLToPath(from);
  return makeRequire(file.endsWith("/") ? `${file}index.js` : file);
}

// A module's name is its real path, or begins with `node:`.
function findModule(name, from) {
  if (!isPath(name)) return builtin(name) && `node:${name.replace(/^node:/, "")}`;
  const file = from[0] === "/" && !/[%?#\\]|\/$/.test(name) && resolve(dirname(from), name);
  return file && kindOf(file) === "file" ? host.realpath(file) : climbForModule(name);
}

// The engine's hooks for `import`.
function resolveModule(name, from) {
  const found = findModule(name, from);
  noteImport(name, from, found);
  return found;
}

function readModule(name) {
  if (name[0] !== "/") {
    const names = Object.keys(builtin(name)).join();
    return `export default import.meta.whole; export const { ${names} } = import.meta.members;`;
  }
  const [source, format] = [readText(name), formatOf(name)];
  // node finds the exports of CommonJS by a reading of its own.
  need(format === "module" || (!format && !compileCommonJs(source, name)), `importing ${name}, which is CommonJS,`);
  noteSource(name, source);
  return source;
}

function describeModule(name, meta) {
  if (name[0] !== "/") {
    const whole = builtin(name);
    const members = {};
    for (const key of Object.keys(whole)) {
      if (absent.get(whole).has(key)) host.absentExport(members, key, `${name}'s ${key} needs node`);
      else members[key] = whole[key];
    }
    Object.assign(meta, { whole, members });
    return;
  }
  Object.assign(meta, { dirname: dirname(name), filename: name, resolve: undefined, url: `file://${name}` });
  const unknown = /[^\w./@+-]/.test(name) ? Object.keys(meta) : ["resolve"];
  for (const key of unknown) host.absent(meta, key, `import.meta.${key} needs node`, true);
}

module.exports = { builtins, formatOf, compileCommonJs, runCommonJs, makeRequire, createRequire, readText };
module.exports.hooks = { resolveModule, readModule, describeModule, importLater: (name, from) => importLater(name, from, findModule) };
