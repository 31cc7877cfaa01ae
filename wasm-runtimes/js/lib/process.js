// `process`, `performance` and `node:os`.
const { need, partial, foreign } = require("./climb.js");
const { noteReading } = require("./clocks.js");
const { emitterOf } = require("./events.js");
const loop = require("./loop.js");
const { needNoChanges } = require("./pending.js");
const { stdin, stdout, stderr, needNothingQueued } = require("./streams.js");

// With a listener for one of the last two, an uncaught error climbs.
const EVENTS = ["exit", "beforeExit", "uncaughtException", "unhandledRejection"];
const { emit, has, methods } = emitterOf("process", EVENTS, () => process);
let [folder, exitCode, isExiting, environment] = ["/", undefined, false, undefined];

// In nanoseconds since a little before the job began. guest/node/readings.cjs repeats them.
const monotonic = () => (noteReading(), host.monotonicTime());
const START = 1e9;

function readEnvironment() {
  const variables = {};
  for (const line of host.environment().split("\0").slice(0, -1)) {
    variables[line.slice(0, line.indexOf("="))] = line.slice(line.indexOf("=") + 1);
  }
  return new Proxy(variables, {
    set(_, name, value) {
      need(name !== "TZ", "a time zone");
      return Reflect.set(variables, name, `${value}`);
    },
  });
}

function hrtime([seconds, nanoseconds] = [0, 0]) {
  const time = monotonic() - seconds * 1e9 - nanoseconds;
  return [Math.floor(time / 1e9), time % 1e9];
}
hrtime.bigint = () => BigInt(monotonic());

// Gives the exit status.
function finish(otherwise) {
  needNoChanges("an exit");
  if (!isExiting) {
    isExiting = true;
    emit("exit", exitCode ?? otherwise);
  }
  return (exitCode ?? otherwise) & 255;
}

const process = {
  stdin,
  stdout,
  stderr,
  argv: [],
  platform: "linux",
  arch: "x64",
  nextTick: loop.nextTick,
  hrtime,
  cwd: () => folder,
  exit(code) {
    if (code !== undefined) process.exitCode = code;
    const status = finish(0);
    needNothingQueued();
    host.exit(status);
  },
  get env() {
    return (environment ??= readEnvironment());
  },
  get exitCode() {
    return exitCode;
  },
  set exitCode(code) {
    need(code === undefined || Number.isSafeInteger(code), "this exit code");
    exitCode = code;
  },
};
Object.defineProperty(process, Symbol.toStringTag, { value: "process" });
Object.setPrototypeOf(process, { ...methods });
for (const key of Object.keys(require("./events.js").EventEmitter.prototype)) {
  if (!(key in methods)) host.absent(Object.getPrototypeOf(process), key, `process.${key} needs node`, true);
}
foreign.add(process);

// `isPolling` is as for `loop.run`.
function runToEnd(isPolling) {
  do {
    loop.run(isPolling);
    isPolling = false;
    emit("beforeExit", exitCode ?? 0);
    loop.settle();
  } while (loop.isAlive());
}

// Climbs unless an uncaught error would simply end the job.
function needNoCatcher() {
  need(!has("uncaughtException") && !has("unhandledRejection"), "a listener for uncaught errors");
  need(!isExiting, "an error at exit");
}

function begin(workingFolder, argv) {
  folder = workingFolder;
  process.argv = argv;
}

const performance = partial("performance", { now: () => (monotonic() - START) / 1e6 });
const os = { EOL: "\n", platform: () => "linux", arch: () => "x64" };
module.exports = { process, performance, os, begin, runToEnd, finish, needNoCatcher };
