// A session's interpreter. wasm-runtimes/js/lib/session.js does the same in wasm.
//
// The agent brings each request on the socket 3, after its length, and takes a byte of status.
const Module = require("node:module");
const { Socket } = require("node:net");
const { resolve } = require("node:path");
const { inspect } = require("node:util");
const { runInThisContext } = require("node:vm");
const generators = require("./generators.cjs");
const readings = require("./readings.cjs");
const { parse, report, textOf, reportError } = require("./records.cjs");
const cells = require("./shared/cells.cjs");

const { Buffer, Object, process, setImmediate } = globalThis;
const { abandon } = require("./waiting.cjs");

const agent = new Socket({ fd: 3 });
// The cell that is running, and the pieces of a packed state.
let [running, isOpen, held] = [undefined, false, []];

function open({ filename: [file], argument: [name, ...args] }) {
  const [folder, script] = [process.cwd(), file[0] === "/" ? resolve(name) : undefined];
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

const evaluate = (text, filename) => runInThisContext(text, { filename, breakOnSigint: true, displayErrors: false });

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
  // A cell may keep one of the functions before any cell has called it.
  readings.repeat(record ? parse(record) : {}, record ? ["wall", "monotonic", "entropy"] : ["entropy"]);
  if (request.woken && isOpen) reseed(request.woken[0] !== "");
  if (!isOpen) open(request);
  running = { restoreVariables: cells.setVariables(process.env, request) };
  // The loop then runs out when the cell's own work does.
  agent.unref();
  try {
    running.cell = cells.start(request, evaluate, isTimer);
  } catch (error) {
    fail(error);
  }
}

function answer(status) {
  agent.ref().write(Buffer.of(status));
}

function end(status) {
  running.restoreVariables();
  [running, process.exitCode] = [undefined, undefined];
  readings.repeat({});
  answer(status);
}

// Ends the cell after the callbacks that are due at once.
function stop(status) {
  running.isStopping = true;
  abandon();
  setImmediate(() => (abandon(), end(status)));
}

function interrupt() {
  if (!running || running.isStopping) return;
  cells.INTERRUPTION.forEach(([key, text]) => report(key, text));
  stop(cells.INTERRUPTED);
}

function fail(error) {
  if (error?.code === "ERR_SCRIPT_EXECUTION_INTERRUPTED") return interrupt();
  process.stderr.write(`${textOf(error)}\n`);
  if (!running || running.isStopping) return undefined;
  reportError(error);
  return stop(1);
}

const isTimer = (value) => ["Timeout", "Immediate"].includes(value?.constructor?.name) && "_destroyed" in value;

function succeed() {
  try {
    const value = running.cell.finish();
    if (value !== undefined) report("value", inspect(value));
    end((process.exitCode ?? 0) & 255);
  } catch (error) {
    fail(error);
  }
}

// One step of a climb. scheduler/src/moving says in which order they come.
function takeState(action, records) {
  const files = require("./files.cjs");
  if (action === "replay") files.noteOwnDescriptors();
  if (action === "release") files.release();
  if (action === "files") files.restoreTemporary(records.entry);
  if (records.source) held.push(records.source[0]);
  const text = () => Buffer.concat(held.splice(0)).toString();
  if (action === "unpack") require("./unpack.cjs").unpack(text());
  if (action === "mend") {
    const { reopened, lost } = files.reopen();
    report("lost", [...lost, ...require("./mend.cjs").mend(text(), reopened)].join(" "));
  }
}

function serve(records) {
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
process.on("uncaughtException", (error) => process.listenerCount("uncaughtException") === 1 && fail(error));
