// Stops code that is busy after an `await` or in a callback, where `breakOnSigint` does not reach.
//
// The main thread hears no signal while it is busy, so a worker thread runs this same file and does.
const { Worker, isMainThread, parentPort, workerData } = require("node:worker_threads");

const { Atomics, Int32Array, SharedArrayBuffer, process } = globalThis;
// What the two threads share: the running cell's number, or one of these.
const IDLE = 0;
const STOPPING = -1;
const STARTING = -2;
// In milliseconds: how long an interrupted cell has to end by itself, and the thread to start.
const INTERRUPT_GRACE = 250;
const START_TIMEOUT = 30000;

// `process.binding` warns, and is the only way to these.
function binding(name) {
  const { noDeprecation } = process;
  process.noDeprecation = true;
  const found = process.binding(name);
  process.noDeprecation = noDeprecation;
  return found;
}

function watch(state) {
  function stopIfBusy() {
    const number = Atomics.load(state, 0);
    if (number <= IDLE) return;
    Atomics.wait(state, 0, number, INTERRUPT_GRACE);
    if (Atomics.compareExchange(state, 0, number, STOPPING) !== number) return;
    const session = new (require("node:inspector").Session)();
    session.connectToMainThread();
    // If nothing is running by now, the next thing to run is stopped. Let that be harmless.
    const nudges = setInterval(() => parentPort.postMessage(IDLE), 20);
    session.post("Runtime.terminateExecution", () => {
      clearInterval(nudges);
      session.disconnect();
      Atomics.store(state, 0, number);
      parentPort.postMessage(number);
      // A callback may be busy each time that it is called.
      setTimeout(() => Atomics.load(state, 0) === number && stopIfBusy(), INTERRUPT_GRACE);
    });
  }
  const signal = new (binding("signal_wrap").Signal)();
  signal.onsignal = stopIfBusy;
  signal.start(require("node:os").constants.signals.SIGINT);
  // This keeps the thread, and with it the signal's handle.
  parentPort.on("message", () => signal);
  Atomics.store(state, 0, IDLE);
  Atomics.notify(state, 0);
}

// node's own streams stay stuck if they are stopped in a write.
function writeDirectly(name, fd) {
  const { writeSync } = require("node:fs");
  const stream = new (require("node:stream").Writable)();
  function writeAll(data) {
    for (let done = 0; done < data.length; ) {
      try {
        done += writeSync(fd, data, done);
      } catch (error) {
        // A child that shares the pipe may have made it non-blocking.
        if (error.code !== "EAGAIN" && error.code !== "EINTR") throw error;
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
      }
    }
  }
  const { from } = Buffer;
  stream.fd = fd;
  stream.write = stream._write = (chunk, encoding, done = encoding) => {
    writeAll(typeof chunk === "string" ? from(chunk, typeof encoding === "string" ? encoding : "utf8") : chunk);
    if (typeof done === "function") process.nextTick(done);
    return true;
  };
  Object.defineProperty(process, name, { value: stream, configurable: true });
}

// Starts the thread, which calls `onStopped` with the number of each cell that it has stopped.
// Returns undefined if this node cannot have one.
exports.start = (onStopped) => {
  const state = new Int32Array(new SharedArrayBuffer(4)).fill(STARTING);
  let worker;
  try {
    worker = new Worker(__filename, { env: {}, execArgv: [], workerData: state });
  } catch {
    return undefined;
  }
  worker.on("error", () => {});
  worker.on("message", onStopped);
  worker.unref();
  if (Atomics.wait(state, 0, STARTING, START_TIMEOUT) === "timed-out") return void worker.terminate();
  writeDirectly("stdout", 1);
  writeDirectly("stderr", 2);
  // A callback that is stopped leaves node's stack of async contexts uneven, and node would abort.
  const { async_hook_fields: fields, constants } = binding("async_wrap");
  if (fields) fields[constants.kCheck] = 0;
  return {
    begin: (number) => Atomics.store(state, 0, number),
    // Returns false while the thread is stopping the cell, after which it calls `onStopped`.
    end(number) {
      if (Atomics.compareExchange(state, 0, number, IDLE) === STOPPING) return false;
      Atomics.notify(state, 0);
      return true;
    },
  };
};

if (!isMainThread && require.main === module) watch(workerData);
