// Starts the scripts that node would not: TypeScript, and ES modules that it takes for CommonJS.
//
// node loads an ES module by hooks in another thread, and there this file is those hooks.
const fs = require("node:fs");
const Module = require("node:module");
const { pathToFileURL } = require("node:url");
const vm = require("node:vm");

// Linux's limit on one argument, less its NUL.
const MAX_WORD = (128 << 10) - 1;
const WRAPPER = ["exports", "require", "module", "__filename", "__dirname"];
// The errors by which node knows a module. An `await` among a call's arguments gives another.
const NOTICED = /^(Cannot use|Unexpected token 'export'|await is only valid)/;

function errorOf(compile) {
  try {
    compile();
    return undefined;
  } catch (error) {
    return error.message;
  }
}

const errorAsCommonJs = (source) => errorOf(() => vm.compileFunction(source, WRAPPER));

function runModule(file, source) {
  const url = pathToFileURL(file).href;
  Module.register(pathToFileURL(__filename), { data: { url, source } });
  // node's status for an await that never ends.
  const unfinished = () => (process.exitCode ??= 13);
  process.once("beforeExit", unfinished);
  import(url).finally(() => process.off("beforeExit", unfinished));
}

function runCommonJs(file, source) {
  const module = (process.mainModule = Module._cache[file] = new Module("."));
  Object.assign(module, { filename: file, path: require("node:path").dirname(file) });
  module.paths = Module._nodeModulePaths(module.path);
  module._compile(source, file);
  module.loaded = true;
}

// `source` is what the host made of the main file, by stripping its types.
exports.runStripped = (source) => {
  Module.runMain = (main = process.argv[1]) => {
    const file = fs.realpathSync(main);
    const isModule = file.endsWith(".mts") || (!file.endsWith(".cts") && errorAsCommonJs(source));
    (isModule ? runModule : runCommonJs)(file, source);
  };
};

exports.checkFile = () => {
  const { runMain } = Module;
  Module.runMain = (main = process.argv[1]) => {
    const source = main.endsWith(".js") && fs.existsSync(main) ? fs.readFileSync(main, "utf8") : "";
    const error = /\bawait\b/.test(source) && errorAsCommonJs(source);
    if (error && !NOTICED.test(error)) runModule(fs.realpathSync(main), source);
    else runMain(main);
  };
};

// Passes a script that is too long for an argument as the agent does. See guest/agent/long_script.c.
function passByDescriptor(source, words, options) {
  const path = `/dev/shm/rung-script-${process.pid}`;
  const descriptor = fs.openSync(path, "wx+");
  fs.unlinkSync(path);
  fs.writeFileSync(descriptor, source);
  words[words.indexOf(source)] = `) rung passes a long script on descriptor ${options.stdio.length}`;
  options.stdio.push(descriptor);
  const libraries = [`${__dirname}/long_script.so`, process.env.LD_PRELOAD ?? []].flat();
  options.env = { ...process.env, LD_PRELOAD: libraries.join(":") };
}

// node also overlooks any module that says `crypto`. Only an option tells it, so it starts again.
exports.checkSnippet = () => {
  const { execArgv, execPath, argv, env } = process;
  const source = execArgv[execArgv.indexOf("--eval") + 1];
  if (execArgv[0] !== "--require" || !/\b(await|crypto)\b/.test(source)) return;
  const error = errorOf(() => new vm.Script(source));
  if (!error || (NOTICED.test(error) && !/\bcrypto\b/.test(source))) return;
  const words = ["--input-type=module", ...execArgv, "--", ...argv.slice(1)];
  const options = { stdio: env.RUNG_REQUEST ? [0, 1, 2, 3, 4] : [0, 1, 2] };
  if (Buffer.byteLength(source) > MAX_WORD) passByDescriptor(source, words, options);
  const { status, signal } = require("node:child_process").spawnSync(execPath, words, options);
  process.exit(status ?? 128 + require("node:os").constants.signals[signal]);
};

let main;
exports.initialize = (data) => void (main = data);
exports.load = (url, context, next) =>
  url === main.url ? { format: "module", source: main.source, shortCircuit: true } : next(url, context);
