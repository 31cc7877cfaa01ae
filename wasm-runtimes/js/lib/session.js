// A session's cells. guest/node/session.cjs does the same on node.
const cells = require("./cells.cjs");
const { climb, need } = require("./climb.js");
const { inspect } = require("./inspect.js");
const { reseed } = require("./language.js");
const loop = require("./loop.js");
const { makeRequire } = require("./modules.js");
const { pack } = require("./packing.js");
const { dropClaims } = require("./pending.js");
const { process, runToEnd, finish } = require("./process.js");
const { stdin } = require("./streams.js");
const { report, describe } = require("./uncaught.js");

const evaluate = (text, name) => host.run(host.compile(text, name, false) ?? climb("a syntax error"));
let restoreVariables = () => {};

function open(script, folder) {
  const file = script ?? `${folder}/[eval]`;
  // node reports a folder that is missing, and names one by its real path.
  const isFolder = () => host.realpath(folder) === folder && host.stat(folder)[0] === "folder";
  need(folder === "/workspace" || isFolder(), "this working directory");
  host.beginSession();
  const importHere = evaluate("(name) => import(name)", file);
  const load = (name, options) => (need(options === undefined, "an import's attributes"), importHere(name));
  cells.open({ script, folder, require: makeRequire(file), load });
}

function runToValue(request) {
  const cell = cells.start(request, evaluate, loop.isTimer);
  runToEnd(true);
  const value = cell.finish();
  if (value !== undefined) report("value", inspect(value));
  return (process.exitCode ?? 0) & 255;
}

// A notebook's cell ends when its top level has settled. It reports its own error without printing it.
function runNotebookCell(request) {
  let cell, failure;
  let isSettled = false;
  const onSettled = () => (isSettled = true);
  function onError(error) {
    failure = { error };
    isSettled = true;
  }
  try {
    cell = cells.start(request, evaluate, loop.isTimer, { onError, onSettled });
  } catch (error) {
    onError(error);
  }
  try {
    loop.run(true, () => isSettled);
  } catch {
    climb("an uncaught error that fails no cell");
  }
  need(isSettled, "an await that never ends");
  if (failure) {
    describe(failure.error, false)();
    return 1;
  }
  const value = cell.finish();
  if (value !== undefined) report("value", typeof value === "string" ? value : inspect(value));
  return (process.exitCode ?? 0) & 255;
}

function fail(error) {
  describe(error)();
  loop.cancelTimers();
  try {
    loop.settle();
  } catch {
    climb("a second uncaught error");
  }
  loop.cancelTimers();
  return 1;
}

function run(request) {
  if (request.woken?.[0]) reseed();
  restoreVariables = cells.setVariables(process.env, request);
  let status;
  try {
    status = request.notebook ? runNotebookCell(request) : runToValue(request);
  } catch (error) {
    need(!request.notebook, "an error in showing a value");
    status = fail(error);
  }
  // Nothing runs here between cells.
  need(loop.isEmpty(), "work that outlives its cell");
  process.exitCode = undefined;
  restoreVariables();
  return status;
}

function endInterruptedCell() {
  stdin.pause();
  loop.clearAll();
  dropClaims();
  process.exitCode = undefined;
  restoreVariables();
  cells.INTERRUPTION.forEach(([key, value]) => report(key, value));
  return cells.INTERRUPTED;
}

function act(action) {
  if (action === "pack") pack(report);
  else finish(0);
  return 0;
}

module.exports = { open, run, act, endInterruptedCell };
