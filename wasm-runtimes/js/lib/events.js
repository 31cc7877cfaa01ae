// `node:events`.
const { climb, need, hasOnly, foreign } = require("./climb.js");

function EventEmitter(options) {
  need(hasOnly(options), "this EventEmitter");
  foreign.add(this);
  this._events = Object.create(null);
  this._eventsCount = 0;
  this._maxListeners = undefined;
}

const rawListeners = (emitter, name) => [emitter._events?.[name] ?? []].flat();

function store(emitter, name, listeners) {
  if (!Object.hasOwn(emitter, "_events")) EventEmitter.call(emitter);
  if (listeners.length === 0) delete emitter._events[name];
  else emitter._events[name] = listeners.length === 1 ? listeners[0] : listeners;
  emitter._eventsCount = Reflect.ownKeys(emitter._events).length;
  return emitter;
}

function add(emitter, name, listener, isFirst) {
  const isAboutListeners = name === "newListener" || name === "removeListener";
  need(typeof listener === "function" && !isAboutListeners, "this listener");
  const others = rawListeners(emitter, name);
  const most = emitter._maxListeners ?? EventEmitter.defaultMaxListeners;
  need(most === 0 || others.length < most, "the warning of too many listeners");
  return store(emitter, name, isFirst ? [listener, ...others] : [...others, listener]);
}

function onlyOnce(emitter, name, listener) {
  need(typeof listener === "function", "this listener");
  let hasFired = false;
  const wrapper = (...args) => {
    if (hasFired) return undefined;
    hasFired = true;
    emitter.removeListener(name, wrapper);
    return Reflect.apply(listener, emitter, args);
  };
  foreign.add(wrapper);
  return Object.assign(wrapper, { listener });
}

const methods = {
  on(name, listener) {
    return add(this, name, listener, false);
  },
  prependListener(name, listener) {
    return add(this, name, listener, true);
  },
  once(name, listener) {
    this.on(name, onlyOnce(this, name, listener));
    return this;
  },
  prependOnceListener(name, listener) {
    this.prependListener(name, onlyOnce(this, name, listener));
    return this;
  },
  off(name, listener) {
    need(typeof listener === "function", "this listener");
    const all = rawListeners(this, name);
    const at = all.findLastIndex((it) => it === listener || it.listener === listener);
    return at < 0 ? this : store(this, name, all.toSpliced(at, 1));
  },
  removeAllListeners(...names) {
    for (const name of names.length > 0 ? [names[0]] : this.eventNames()) store(this, name, []);
    return this;
  },
  emit(name, ...args) {
    const all = rawListeners(this, name);
    if (name === "error" && all.length === 0) {
      throw args[0] instanceof Error ? args[0] : climb("an unhandled error event");
    }
    for (const listener of all) Reflect.apply(listener, this, args);
    return all.length > 0;
  },
  listeners(name) {
    return rawListeners(this, name).map((it) => it.listener ?? it);
  },
  listenerCount(name, listener) {
    need(listener === undefined, "this listenerCount");
    return rawListeners(this, name).length;
  },
  eventNames() {
    return Reflect.ownKeys(this._events ?? {});
  },
  setMaxListeners(count) {
    need(typeof count === "number" && count >= 0, "this setMaxListeners");
    this._maxListeners = count;
    return this;
  },
  getMaxListeners() {
    return this._maxListeners ?? EventEmitter.defaultMaxListeners;
  },
};
Object.assign(methods, { addListener: methods.on, removeListener: methods.off });
Object.assign(EventEmitter.prototype, { _events: undefined, _eventsCount: 0, _maxListeners: undefined }, methods);

async function once(emitter, name, options) {
  need(emitter instanceof EventEmitter && hasOnly(options), "this events.once");
  return new Promise((resolve, reject) => {
    const fail = (error) => (emitter.off(name, succeed), reject(error));
    const succeed = (...args) => (emitter.off("error", fail), resolve(args));
    emitter.once(name, succeed);
    if (name !== "error") emitter.once("error", fail);
  });
}

// The methods of an emitter of node's own, of whose events only `known` are sent or never come.
// `self` gives what programs see of it, and `added` hears of each new listener.
function emitterOf(title, known, self, added) {
  const emitter = new EventEmitter();
  const listen = (how) => (name, listener) => {
    need(known.includes(name), `${title}'s event ${String(name)}`);
    emitter[how](name, listener);
    if (how !== "off") added?.(name);
    return self();
  };
  const [on, off] = [listen("on"), listen("off")];
  function emit(name, ...args) {
    for (const listener of rawListeners(emitter, name)) {
      if (listener.listener) emitter.off(name, listener);
      Reflect.apply(listener.listener ?? listener, self(), args);
    }
  }
  const has = (name) => rawListeners(emitter, name).length > 0;
  return { emit, has, methods: { on, addListener: on, once: listen("once"), off, removeListener: off } };
}

Object.assign(EventEmitter, { EventEmitter, once, defaultMaxListeners: 10 });
module.exports = { EventEmitter, emitterOf };
