// A session's interpreter. wasm-runtimes/js/lib/session.js does the same in wasm.
//
// The agent brings each request on the socket 3, after its length, and takes a byte of status.
//
// A cell ends when the event loop has run out, as a script does. A notebook's cell ends when its top
// level has settled, and what it has started lives on.
const Module = require("node:module");
const { Socket } = require("node:net");
const { resolve } = require("node:path");
const { inspect } = require("node:util");
const { runInThisContext } = require("node:vm");
const generators = require("./generators.cjs");
const input = require("./input.cjs");
const readings = require("./readings.cjs");
const { parse, report, textOf, reportError } = require("./records.cjs");
const cells = require("./shared/cells.cjs");

const { Buffer, Object, Promise, process, setImmediate } = globalThis;
const waiting = require("./waiting.cjs");

const agent = new Socket({ fd: 3 });
// The cell that is running.
let running;
let cellCount = 0;
let isOpen = false;
let isReplay = false;
// From a notebook's first cell on, this stops busy code in place of `breakOnSigint`.
let watchdog;
// The pieces of a packed state.
const held = [];

function open({ filename: [file], argument: [name, ...args], folder: [start] = [] }) {
  // A replay's files lack a folder that a command has made.
  if (start && isReplay) require("node:fs").mkdirSync(start, { recursive: true });
  if (start) process.chdir(start);
  const folder = process.cwd();
  const script = file[0] === "/" ? resolve(name) : undefined;
  const place = script ?? `${folder}/[eval]`;
  process.argv.splice(1, Infinity, ...(script ? [script] : []), ...args);
  // As `node --eval` has them.
  for (const name of Module.builtinModules.filter((name) => !/^_|\//.test(name) && !(name in globalThis))) {
    const set = (value) => Object.defineProperty(globalThis, name, { value, writable: true, enumerable: true });
    Object.defineProperty(globalThis, name, { get: () => require(name), set, configurable: true });
  }
  const load = new Module(place)._compile("return (name, how) => import(name, how)", place);
  cells.open({ script, folder, require: Module.createRequire(place), load });
  isOpen = true;
}

const evaluate = (text, filename) => runInThisContext(text, { filename, breakOnSigint: !watchdog, displayErrors: false });

// A stored session can be resumed twice, so OpenSSL is reseeded even where Math.random goes on.
function reseed(isCopy) {
  try {
    if (isCopy) generators.reseed();
    else generators.reseedCrypto();
  } catch (error) {
    if (!isCopy) return;
    process.stderr.write(`rung: this copy's node ends, since it would repeat another's random numbers: ${error.message}\n`);
    process.exit(1);
  }
}

function run(records) {
  const { readings: [record] = [], ...rest } = records;
  const request = Object.fromEntries(Object.entries(rest).map(([key, values]) => [key, values.map((it) => `${it}`)]));
  const isNotebook = request.notebook !== undefined;
  if (isNotebook) watchdog ??= require("./watchdog.cjs").start(endStoppedCell);
  // A cell may keep one of the functions before any cell has called it.
  readings.repeat(record ? parse(record) : {}, record ? ["wall", "monotonic", "entropy"] : ["entropy"]);
  if (request.woken && isOpen) reseed(request.woken[0] !== "");
  const own = { number: ++cellCount, isNotebook, restoreVariables: cells.setVariables(process.env, request) };
  running = own;
  waiting.beginCell(own.number);
  watchdog?.begin(own.number);
  // The loop then runs out when the cell's own work does.
  if (!isNotebook) agent.unref();
  // The watchdog must not stop the socket's own callback half way.
  if (watchdog) Promise.resolve().then(() => begin(own, request));
  else begin(own, request);
}

function begin(own, request) {
  const isOwn = () => running === own && !own.isStopping;
  const onError = (error) => (isOwn() ? fail(error) : print(error));
  // After the callbacks and unhandled rejections that are due at once.
  const onSettled = () => setImmediate(() => isOwn() && succeed());
  try {
    if (!isOpen) open(request);
    own.cell = cells.start(request, evaluate, isTimer, own.isNotebook ? { onError, onSettled } : {});
  } catch (error) {
    fail(error);
  }
}

function answer(status) {
  agent.ref().write(Buffer.of(status));
}

function end(status) {
  if (watchdog && !watchdog.end(running.number)) return;
  running.restoreVariables();
  running = undefined;
  process.exitCode = undefined;
  readings.repeat({});
  answer(status);
}

// Ends the cell after the callbacks that are due at once.
function stop(status) {
  const own = running;
  own.isStopping = true;
  function cancelWork() {
    if (!own.isNotebook) waiting.abandon();
    else if (status === cells.INTERRUPTED) waiting.cancelOwnTimers();
  }
  cancelWork();
  setImmediate(() => {
    if (running !== own) return;
    cancelWork();
    end(status);
  });
}

function stopAsInterrupted() {
  cells.INTERRUPTION.forEach(([key, text]) => report(key, text));
  stop(cells.INTERRUPTED);
}

function interrupt() {
  if (running && !running.isStopping) stopAsInterrupted();
}

// The watchdog may have stopped the very callback that was to end the cell.
function endStoppedCell(number) {
  if (running?.number === number) stopAsInterrupted();
}

function print(error) {
  process.stderr.write(`${textOf(error)}
`);
}

function fail(error) {
  if (error?.code === "ERR_SCRIPT_EXECUTION_INTERRUPTED") return interrupt();
  // A notebook shows the error that is reported.
  if (!running?.isNotebook) print(error);
  if (!running || running.isStopping) return undefined;
  reportError(error);
  return stop(1);
}

const isTimer = (value) => ["Timeout", "Immediate"].includes(value?.constructor?.name) && "_destroyed" in value;

function succeed() {
  try {
    const value = running.cell.finish();
    if (value !== undefined) report("value", running.isNotebook && typeof value === "string" ? value : inspect(value));
    end((process.exitCode ?? 0) & 255);
  } catch (error) {
    fail(error);
  }
}

// One step of a climb. The scheduler says in which order they come.
function takeState(action, records) {
  const files = require("./files.cjs");
  isReplay = action === "replay";
  if (isReplay) files.noteOwnDescriptors();
  if (action === "release") files.release();
  if (records.source) held.push(records.source[0]);
  const text = () => Buffer.concat(held.splice(0)).toString();
  if (action === "unpack") require("./unpack.cjs").unpack(text());
  if (action === "mend") {
    const { reopened, lost } = files.reopen();
    report("lost", [...lost, ...require("./mend.cjs").mend(text(), reopened)].join(" "));
  }
}

function serve(records) {
  input.chooseForCell(records);
  const action = records.action?.[0].toString();
  if (action === undefined) return run(records);
  if (action === "close") return process.exit(0);
  try {
    readings.repeat({}, ["entropy"]);
    takeState(action, records);
    return answer(0);
  } catch {
    return answer(1);
  }
}

let [pieces, size, wanted] = [[], 0, 4];
agent.on("data", (piece) => {
  pieces.push(piece);
  if ((size += piece.length) < wanted) return;
  const bytes = Buffer.concat(pieces);
  [pieces, wanted] = [[bytes], 4 + bytes.readUInt32LE()];
  if (size < wanted) return;
  [pieces, size, wanted] = [[], 0, 4];
  serve(parse(bytes.subarray(4)));
});

process.on("SIGINT", interrupt);
process.on("beforeExit", () => running && !running.isStopping && succeed());
process.on("uncaughtException", (error) => {
  if (process.listenerCount("uncaughtException") > 1) return;
  // In a notebook it may be any cell's, so it fails none.
  if (running?.isNotebook) print(error);
  else fail(error);
});
