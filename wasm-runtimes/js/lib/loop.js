// The event loop, with node's order: ticks and promises, then timers, input and output, immediates.
const { need, hasOnly, partial } = require("./climb.js");
const clocks = require("./clocks.js");
const { errorOfRejection } = require("./errors.js");

// The milliseconds that each step of a file operation is taken to last, and a turn of the loop.
const [STEP_TIME, TURN_TIME] = [0.4, 0.01];

const agenda = new clocks.Agenda();
// `steps` has what node's other threads would be doing, in the order in which it ends.
let [ticks, immediates, steps] = [[], [], []];
const unhandled = new Set();
// For each handle that a program has, what cancels it.
const cancels = new WeakMap();
// While stdin is wanted, what reads its next piece.
let reader;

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
  const arm = (from) => {
    agenda.remove(task);
    if (!isCancelled) agenda.add(task, from);
    return handle;
  };
  const run = () => {
    // An interval counts from the start of its callback.
    const start = repeats && clocks.read();
    Reflect.apply(callback, handle, args);
    if (repeats) arm(start);
  };
  const task = { run, delay, holds: true };
  const cancel = () => ((isCancelled = true), agenda.remove(task), handle);
  const handle = handleOf("Timeout", task, cancel, { refresh: () => arm(clocks.read()), close: cancel });
  return arm(clocks.read());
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

// Has `run` called after `count` steps on another thread. Each ends in a turn of its own.
function later(run, count = 1) {
  const next = count > 1 ? () => later(run, count - 1) : run;
  steps.push({ run: next, due: clocks.fastTime() + STEP_TIME });
}

// For a call that waits on the outside, during which no timer could fire here.
function needNoTimers(what) {
  need(agenda.isEmpty(), `a timer beside ${what}`);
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
  clocks.endCallback();
}

const holds = (task) => task.holds;
const isAlive = () => Boolean(reader) || steps.length > 0 || agenda.some(holds) || immediates.some(holds);

// Drops the timers that a cell would wait for.
function cancelTimers() {
  agenda.removeAll(holds);
  immediates = [];
}

// Drops all that is waiting.
function clearAll() {
  [ticks, immediates, steps, reader] = [[], [], [], undefined];
  agenda.removeAll(() => true);
  unhandled.clear();
}

// Runs the timers that are due, and gives the slow clock's time at which it looked for them.
function runTimers() {
  if (agenda.isEmpty()) return -Infinity;
  const { fast, slow } = clocks.read();
  for (let timer; (timer = agenda.take(fast, timer?.delay)); settle()) {
    host.wait(timer.realDue - host.unrecordedTime());
    timer.run();
  }
  return slow;
}

// The part of a turn that follows the timers, which were last looked for at `looked`.
function runOthers(looked) {
  const now = clocks.fastTime();
  const waiting = steps.findIndex((step) => step.due > now);
  for (const step of steps.splice(0, waiting < 0 ? Infinity : waiting)) {
    agenda.needNoneDue(looked);
    step.run();
    settle();
  }
  if (reader && immediates.length === 0) {
    needNoTimers("stdin");
    reader();
    settle();
  }
  const batch = immediates;
  immediates = [];
  for (const task of batch) {
    agenda.needNoneDue(looked);
    task.run?.();
    settle();
  }
}

// Runs until nothing is left to wait for, or `isDone`. `isPolling` says that node would be past its
// timers by now.
function run(isPolling, isDone = () => false) {
  settle();
  // node takes longer than this to start its loop.
  if (!isPolling) clocks.advance(clocks.fastTime() + 1);
  for (let isPast = isPolling; isAlive() && !isDone(); isPast = false) {
    runOthers(isPast ? -Infinity : runTimers());
    const mayRest = !reader && immediates.length === 0 && isAlive() && !isDone();
    const next = Math.min(agenda.nextDue(), steps[0]?.due ?? Infinity);
    clocks.advance(mayRest ? next : clocks.fastTime() + TURN_TIME);
  }
}

module.exports = {
  timers,
  promises,
  nextTick,
  later,
  needNoTimers,
  isAlive,
  isEmpty: () => !reader && steps.length === 0 && agenda.isEmpty() && !immediates.some((task) => task.run),
  isTimer: (value) => cancels.has(value),
  cancelTimers,
  clearAll,
  settle,
  run,
  setReader: (read) => (reader = read),
  trackRejection: (promise, isHandled) => void unhandled[isHandled ? "delete" : "add"](promise),
};
