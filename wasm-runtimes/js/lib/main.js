// Puts the globals and modules in place, and serves a request from scheduler/src/languages/javascript.
const assert = require("./assert.js");
const { Buffer } = require("./buffer.js");
const { watchBuiltins, noteChange } = require("./builtins.js");
const { climb, climbForModule, need, partial, define } = require("./climb.js");
const { parseCommand } = require("./command.js");
const console = require("./console.js");
const crypto = require("./crypto.js");
const { toUtf8, fromUtf8, globals: codecs } = require("./encodings.js");
const { noteSource, setMayClimb } = require("./errors.js");
const { EventEmitter } = require("./events.js");
const { fs } = require("./fs.js");
const { hasReadFile } = require("./imports.js");
const { parseDate } = require("./language.js");
const loop = require("./loop.js");
const modules = require("./modules.js");
const { conform } = require("./names.js");
const path = require("./path.js");
const { process, performance, os, begin, runToEnd, finish } = require("./process.js");
const readline = require("./readline.js");
const session = require("./session.js");
const { endWith } = require("./uncaught.js");
const url = require("./url.js");
const util = require("./util.js");
const { structuredClone } = require("./values.js");

const MAX_CALL = 4 << 20;
// node calls a tool over HTTP, which takes longer than a file call.
const TOOL_STEPS = 8;
// Whether this is `node` in a command, which loads nothing of rung's ahead of its program.
let isCommand = false;
const { builtins } = modules;
Object.assign(builtins, { assert, console, crypto, fs, os, path, process, readline, url, util }, {
  "assert/strict": assert.strict,
  buffer: { Buffer, atob: codecs.atob, btoa: codecs.btoa },
  events: EventEmitter,
  "fs/promises": fs.promises,
  module: Object.assign(climb.bind(null, "Module"), { createRequire: modules.createRequire }),
  perf_hooks: { performance },
  "readline/promises": readline.promises,
  timers: { ...loop.timers, promises: loop.promises },
  "timers/promises": loop.promises,
  "util/types": util.types,
});

const enqueue = globalThis.queueMicrotask;
define(globalThis, { ...codecs, ...loop.timers, Buffer, console, performance, process, structuredClone });
define(globalThis, {
  global: globalThis,
  crypto: crypto.webcrypto,
  URL: url.URL,
  URLSearchParams: url.URLSearchParams,
  queueMicrotask(callback) {
    need(typeof callback === "function", "this queueMicrotask");
    enqueue(callback);
  },
});
conform(builtins);
watchBuiltins();

// `node --eval` has these modules as globals. They are in the snapshot, and a file's job drops them.
const IN_EVAL = `assert async_hooks buffer child_process cluster constants dgram diagnostics_channel dns
  domain events fs http http2 https inspector module net os path perf_hooks punycode querystring
  readline repl stream string_decoder sys timers tls trace_events tty url util v8 vm wasi
  worker_threads zlib`.split(/\s+/);
for (const name of IN_EVAL) {
  Object.defineProperty(globalThis, name, {
    configurable: true,
    get: () => builtins[name] ?? climbForModule(name),
    set: (value) => Object.defineProperty(globalThis, name, { value, writable: true, enumerable: true }),
  });
}

function dropEvalGlobals() {
  for (const name of IN_EVAL) delete globalThis[name];
}

// The values of each key. guest/python/rung_cell/records.py describes the format.
function parseRequest(bytes) {
  const request = { argument: [], tool: [] };
  for (let at = 0; at < bytes.length; ) {
    const start = bytes.indexOf(10, at) + 1;
    const [key, length] = host.fromUtf8(bytes.subarray(at, start)).split(" ");
    at = start + parseInt(length);
    // These two need not be text, and all that matters of them is whether they are empty.
    const isRaw = key === "woken" || key === "head";
    (request[key] ??= []).push(isRaw ? at > start : fromUtf8(bytes.subarray(start, at)));
  }
  return request;
}

// As in guest/node/require.cjs, and with the very same request, by which a rerun's call is known.
function addTool(name) {
  globalThis[name] = async (...args) => {
    const request = toUtf8(JSON.stringify({ name, args }));
    need(request.length <= MAX_CALL, "a call that is too long");
    const { value, error } = await new Promise((resolve) => {
      const call = () => {
        loop.needNoTimers("a tool");
        resolve(JSON.parse(fromUtf8(host.callTool(request))));
      };
      loop.later(call, TOOL_STEPS);
    });
    if (error === undefined) return value;
    throw Object.assign(new Error(`${name}: ${error}`), { name: "ToolError" });
  };
}

// Each of these three gives the promise of an ES module, or nothing.
function startModule(source, file) {
  const promise = host.run(host.compile(source, file, true));
  promise.catch(endWith);
  // node runs a module from within a promise's callback, so those come before any tick.
  host.runMicrotasks();
  return promise;
}

function startFile(source, name, isStripped) {
  const file = host.realpath(name);
  need(typeof file === "string", "a script that is not there");
  dropEvalGlobals();
  const typed = { ".mts": "module", ".cts": "commonjs" }[path.extname(file)];
  const format = isStripped ? typed : modules.formatOf(file);
  if (!isCommand) globalThis.require = modules.makeRequire(file);
  const code = format !== "module" && modules.compileCommonJs(source, file);
  if (code) return modules.runCommonJs(code, file, true);
  // node warns of a module whose package does not say that it is one.
  need(format || !isCommand, "a module that is not declared as one");
  return format === "commonjs" ? climb("a syntax error") : startModule(source, file);
}

function startSnippet(source, folder, { name = "[eval]", prints = false } = {}) {
  const file = `${folder}/${name}`;
  if (name !== "[eval]") dropEvalGlobals();
  const code = host.compile(source, file, false);
  if (code || !isCommand) globalThis.require = modules.makeRequire(file);
  if (!code) return isCommand ? climb("a snippet that is not a script") : startModule(source, file);
  const exports = {};
  const module = partial("module", { exports });
  Object.assign(globalThis, { __filename: name, module, exports, __dirname: "." });
  if (!/\bcrypto\b/.test(source)) {
    const value = host.run(code);
    return void (prints && console.log(value));
  }
  need(name === "[eval]" && !prints, "this snippet");
  // node does the same, from before it had a global of this name.
  const wrapped = host.compile(`(crypto=>{{${source}}})`, file, false) ?? climb("this snippet");
  host.run(wrapped)(crypto);
}

// `snippet` has the options of `startSnippet`.
function runJob(request, script, folder, snippet) {
  const text = request.source[0].replace(/^\ufeff/, "");
  noteSource(script ?? `${folder}/[eval]`, text);
  try {
    const promise = script ? startFile(text, script, "stripped" in request) : startSnippet(text, folder, snippet);
    // node runs a module when it has read its file, and those that it imports.
    runToEnd(snippet?.isRead || (Boolean(promise) && (Boolean(script) || hasReadFile())));
    need(!promise || host.promiseState(promise)[0] !== 0, "an await that never ends");
    finish(0);
    // node still runs the callbacks of the promises that a listener for `exit` settles.
    host.runMicrotasks();
    return finish(0);
  } catch (error) {
    return endWith(error);
  }
}

// Runs as `node` in a command does. src/kernel/interpreters sends the request.
function runCommand(request) {
  const [folder] = request.folder;
  isCommand = true;
  begin(folder, []);
  const { script, source, snippet, args } = parseCommand(request);
  begin(folder, ["/usr/bin/node", ...(script ? [script] : []), ...args]);
  return runJob({ source: [source] }, script, folder, snippet);
}

let hasBegun = false;

function serve(bytes) {
  const request = parseRequest(bytes);
  host.setPatience(request.patience?.[0] ?? 0);
  setMayClimb("patience" in request);
  if (request.action?.[0] === "command") return runCommand(request);
  if (request.action) return session.act(request.action[0]);
  const [[file], [folder] = ["/workspace"], [name, ...args]] = [request.filename, request.folder, request.argument];
  const script = file[0] === "/" ? path.resolve(folder, name) : undefined;
  if (!hasBegun) {
    hasBegun = true;
    begin(folder, ["/usr/bin/node", ...(script ? [script] : []), ...args]);
    request.tool.forEach(addTool);
    if (request.cell) session.open(script, folder);
  }
  return request.cell ? session.run(request) : runJob(request, script, folder);
}

const { endInterruptedCell } = session;
module.exports = { ...modules.hooks, noteChange, parseDate, serve, endInterruptedCell, trackRejection: loop.trackRejection };
