// Newer than node 20, or QuickJS's own.
console.log([Object.groupBy, Promise.withResolvers, Array.fromAsync, new Set().union, [].values().map, globalThis.Iterator, globalThis.InternalError, Error.isError, (() => {}).fileName]);
console.log(Object.keys(globalThis).sort(), typeof window, Object.keys(require("fs")).length, `${function f(a) { return a; }}`);
for (const key in [7]) console.log(key);
