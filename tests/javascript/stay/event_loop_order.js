setTimeout(() => {
  console.log("timer");
  setTimeout(() => console.log("later timer"), 0);
  setImmediate(() => console.log("immediate"));
  Promise.resolve().then(() => console.log("promise in timer"));
  process.nextTick(() => console.log("tick in timer"));
}, 0);
Promise.resolve().then(() => console.log("promise 1")).then(() => console.log("promise 2"));
queueMicrotask(() => process.nextTick(console.log, "tick from microtask"));
process.nextTick(() => console.log("tick"));
(async () => {
  console.log(await "await 1");
  console.log(await (async () => Promise.resolve("await 2"))());
})();
console.log("main");
