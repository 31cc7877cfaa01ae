// The event loop, with node's order: ticks and promises, then timers, input and output, immediates.
//
// QuickJS is far slower than node, so timers are ordered by a clock on which computing takes no
// time. Each still waits for its real delay.
const { need, hasOnly, partial } = require("./climb.js");
const { errorOfRejection } = require("./errors.js");

// The milliseconds that a file operation is taken to last, and a turn of the loop.
const [IO_TIME, TURN_TIME] = [1.5, 0.01];
// A callback that reads the clock this often is waiting on it, so its time does count.
const BUSY_READINGS = 100;

// Timers and file operations, the next one last.
const agenda = [];
let [ticks, immediates] = [[], []];
let [now, readings, busySince] = [0, 0, 0];
const unhandled = new Set();
// For each handle that a program has, what cancels it.
const cancels = new WeakMap();
// While stdin is wanted, what reads its next piece.
let reader;

function noteReading() {
  if (++readings === 1) busySince = host.unrecordedTime();
}

function currentTime() {
  if (readings > BUSY_READINGS) {
    now += host.unrecordedTime() - busySince;
    readings = 0;
  }
  return now;
}

function plan(task, delay) {
  task.due = currentTime() + delay;
  let [low, high] = [0, agenda.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (agenda[middle].due > task.due) low = middle + 1;
    else high = middle;
  }
  agenda.splice(low, 0, task);
}

function unplan(task) {
  const at = agenda.lastIndexOf(task);
  if (at >= 0) agenda.splice(at, 1);
}

// `ref`, `unref` and `hasRef`, around `more`.
function handleOf(title, task, cancel, more) {
  const handle = partial(title, {
    ref: () => ((task.holds = true), handle),
    unref: () => ((task.holds = false), handle),
    hasRef: () => task.holds,
    ...more,
  });
  cancels.set(handle, [title, cancel]);
  return handle;
}

function startTimer(callback, after, args, repeats) {
  need(typeof callback === "function" && !(after >= 2 ** 31), "this timer");
  const delay = after * 1 >= 1 ? Math.trunc(after) : 1;
  let isCancelled = false;
  const arm = () => {
    task.realDue = host.unrecordedTime() + delay;
    if (!isCancelled) plan(task, delay);
  };
  const run = () => {
    Reflect.apply(callback, handle, args);
    if (repeats) refresh();
  };
  const task = { run, holds: true };
  const cancel = () => ((isCancelled = true), unplan(task), handle);
  const refresh = () => (unplan(task), arm(), handle);
  const handle = handleOf("Timeout", task, cancel, { refresh, close: cancel });
  arm();
  return handle;
}

function clear(kind, handle) {
  const [title, cancel] = cancels.get(handle) ?? [];
  if (title === kind) cancel();
  else need(!title, "clearing another kind of timer");
}

const timers = {
  setTimeout: (callback, after, ...args) => startTimer(callback, after, args, false),
  setInterval: (callback, after, ...args) => startTimer(callback, after, args, true),
  setImmediate(callback, ...args) {
    need(typeof callback === "function", "this setImmediate");
    const task = { run: () => Reflect.apply(callback, handle, args), holds: true };
    const handle = handleOf("Immediate", task, () => (task.run = task.holds = undefined));
    immediates.push(task);
    return handle;
  },
  clearTimeout: (timer) => clear("Timeout", timer),
  clearInterval: (timer) => clear("Timeout", timer),
  clearImmediate: (immediate) => clear("Immediate", immediate),
};

const promises = {
  setTimeout(after, value, options) {
    need(hasOnly(options) && ["number", "undefined"].includes(typeof after), "this timer");
    return new Promise((resolve) => startTimer(resolve, after, [value], false));
  },
  setImmediate(value, options) {
    need(hasOnly(options), "this setImmediate");
    return new Promise((resolve) => timers.setImmediate(resolve, value));
  },
};
for (const name in promises) timers[name][Symbol.for("nodejs.util.promisify.custom")] = promises[name];

function nextTick(callback, ...args) {
  need(typeof callback === "function", "this nextTick");
  ticks.push(() => callback(...args));
}

// Has `run` called when node would have finished a file operation.
const later = (run) => plan({ run, holds: true, isIo: true }, IO_TIME);

// For a call that waits on the outside, during which no timer could fire here.
function needNoTimers(what) {
  need(agenda.every((task) => task.isIo), `a timer beside ${what}`);
}

function settle() {
  do {
    while (ticks.length > 0) {
      const batch = ticks;
      ticks = [];
      for (const tick of batch) tick();
    }
    host.runMicrotasks();
  } while (ticks.length > 0);
  for (const promise of unhandled) {
    unhandled.delete(promise);
    throw errorOfRejection(host.promiseState(promise)[1]);
  }
  currentTime();
  readings = 0;
}

const holds = (task) => task.holds;
const isAlive = () => Boolean(reader) || agenda.some(holds) || immediates.some(holds);

// Drops the timers that a cell would wait for.
function cancelTimers() {
  agenda.splice(0, Infinity, ...agenda.filter((task) => task.isIo || !task.holds));
  immediates = [];
}

// Drops all that is waiting.
function clearAll() {
  [ticks, immediates, agenda.length, reader] = [[], [], 0, undefined];
  unhandled.clear();
}

// Runs until nothing is left to wait for. It starts after `delay` milliseconds.
function run(delay) {
  settle();
  now += delay;
  while (isAlive()) {
    for (const until = now; agenda.at(-1)?.due <= until; settle()) {
      const task = agenda.pop();
      if (!task.isIo) host.wait(task.realDue - host.unrecordedTime());
      task.run();
    }
    if (reader && immediates.length === 0) {
      needNoTimers("stdin");
      reader();
      settle();
    }
    const batch = immediates;
    immediates = [];
    for (const task of batch) {
      task.run?.();
      settle();
    }
    const mayRest = !reader && immediates.length === 0 && agenda.some(holds);
    now = mayRest ? Math.max(now, agenda.at(-1).due) : now + TURN_TIME;
  }
}

module.exports = {
  timers,
  promises,
  nextTick,
  later,
  needNoTimers,
  noteReading,
  isAlive,
  isEmpty: () => !reader && agenda.length === 0 && !immediates.some((task) => task.run),
  isTimer: (value) => cancels.has(value),
  cancelTimers,
  clearAll,
  settle,
  run,
  setReader: (read) => (reader = read),
  trackRejection: (promise, isHandled) => void unhandled[isHandled ? "delete" : "add"](promise),
};
