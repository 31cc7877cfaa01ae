// What a cell waits for: all that a script would, but for servers.
const { Server } = require("node:net");
const timers = require("node:timers");

const { Object, Promise, process } = globalThis;
const { clearTimeout, clearImmediate } = timers;
// The timers that may still be set, what cancels each, and the cell in which it was set.
let live = [];
let room = 1000;
let cell = 0;

function watch(name, cancel) {
  const plain = timers[name];
  function watched(...args) {
    const timer = plain(...args);
    if (live.push([timer, cancel, cell]) > room) {
      live = live.filter(([{ _destroyed }]) => !_destroyed);
      room = 2 * live.length + 1000;
    }
    return timer;
  }
  globalThis[name] = timers[name] = Object.defineProperties(watched, Object.getOwnPropertyDescriptors(plain));
}

watch("setTimeout", clearTimeout);
watch("setInterval", clearTimeout);
watch("setImmediate", clearImmediate);

const promises = require("node:timers/promises");
const sleep = promises.setTimeout;
promises.setTimeout = (after, value, options) =>
  options === undefined && typeof after === "number"
    ? new Promise((resolve) => timers.setTimeout(resolve, after, value))
    : sleep(after, value, options);

const { listen } = Server.prototype;
Server.prototype.listen = function (...args) {
  return listen.apply(this.unref().on("connection", (socket) => socket.unref()), args);
};

exports.beginCell = (number) => {
  cell = number;
};

// After a notebook's cell that was interrupted: cancels the timers that were set during it.
exports.cancelOwnTimers = () => {
  for (const [timer, cancel, owner] of live) if (owner === cell) cancel(timer);
};

// After a cell that failed: cancels its timers, and leaves the rest to the background.
exports.abandon = () => {
  for (const [timer, cancel] of live.splice(0)) if (timer.hasRef()) cancel(timer);
  for (const handle of process._getActiveHandles()) {
    // It must hold a later cell that reads it.
    if (handle.fd === 0) handle.pause();
    else handle.unref?.();
  }
};
