// The order of timers, where node would compute for a time that cannot be known here.
//
// That time is between none and QuickJS's own, so there are two clocks: computing takes no time on
// the fast one, and all of its processor time on the slow one. The loop follows the fast clock, and
// climbs if the slow one gives another order. Each timer still waits for its real delay.
const { need } = require("./climb.js");

// The milliseconds of QuickJS's that are too few to matter: on node they are within its own jitter.
const SLACK = 20;
// A callback that reads the clock this often is waiting on it, so its time counts on both clocks.
// guest/node/readings.cjs has the same.
const BUSY_READINGS = 100;

let [fast, slow, processor] = [0, 0, 0];
let [readings, busySince] = [0, 0];

function noteReading() {
  if (++readings === 1) busySince = host.unrecordedTime();
}

function fastTime() {
  if (readings > BUSY_READINGS) {
    fast += host.unrecordedTime() - busySince;
    readings = 0;
  }
  return fast;
}

function endCallback() {
  fastTime();
  readings = 0;
}

function read() {
  const used = host.processorTime();
  slow = Math.max(fastTime(), slow + used - processor);
  processor = used;
  return { fast, slow, real: host.unrecordedTime() };
}

function advance(until) {
  if (until <= fast) return;
  fast = until;
  slow = Math.max(slow, fast);
}

// `timers` is sorted by `key`, with the least last. Of equals, the newest comes out last.
function insert(timers, timer, key) {
  let [low, high] = [0, timers.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (timers[middle][key] > timer[key]) low = middle + 1;
    else high = middle;
  }
  timers.splice(low, 0, timer);
}

// The timers that are set, in the order of either clock. Each has a `delay`.
class Agenda {
  #byFast = [];
  #bySlow = [];

  // `start` is what `read` gave.
  add(timer, start) {
    const { delay } = timer;
    Object.assign(timer, { due: start.fast + delay, slowDue: start.slow + delay, realDue: start.real + delay, isSet: true });
    insert(this.#byFast, timer, "due");
    insert(this.#bySlow, timer, "slowDue");
  }
  remove(timer) {
    if (!timer.isSet) return;
    timer.isSet = false;
    this.#byFast.splice(this.#byFast.lastIndexOf(timer), 1);
    this.#bySlow.splice(this.#bySlow.lastIndexOf(timer), 1);
  }
  removeAll(test) {
    for (const timer of this.#byFast.filter(test).reverse()) this.remove(timer);
  }
  some(test) {
    return this.#byFast.some(test);
  }
  isEmpty() {
    return this.#byFast.length === 0;
  }
  nextDue() {
    return this.#byFast.at(-1)?.due ?? Infinity;
  }
  // Climbs if a timer is due well before this time of the slow clock.
  needNoneDue(time) {
    need(!(this.#bySlow.at(-1)?.slowDue + SLACK < time), "the order of timers around a long computation");
  }
  // Removes the next timer that is due at `now`. node goes on with those of one `delay` while it can.
  take(now, delay) {
    const timers = this.#byFast;
    let at = timers.length - 1;
    if (!(timers[at]?.due <= now)) return undefined;
    while (timers[at]?.due <= now && timers[at].delay !== delay && delay !== undefined) at--;
    const timer = timers[at]?.due <= now ? timers[at] : timers.at(-1);
    if (timer === timers.at(-1)) this.needNoneDue(timer.slowDue);
    this.remove(timer);
    slow = Math.max(slow, timer.slowDue);
    return timer;
  }
}

module.exports = { Agenda, noteReading, fastTime, endCallback, read, advance };
