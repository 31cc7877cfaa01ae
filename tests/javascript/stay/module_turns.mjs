// Orders that are no race on node, however slow its machine.
import { readFile, stat } from "node:fs";
import { constants } from "node:os";

const order = [];
const note = (name) => () => order.push(name);
const waitFor = (time) => {
  for (const end = Date.now() + time; Date.now() < end; );
};

// A module runs after the loop has looked at its timers.
await new Promise((resolve) => {
  setTimeout(() => resolve(order.push("timer")));
  setImmediate(note("immediate"));
  waitFor(5);
});

// A file takes turns of the loop to import, and one of node's own modules only promises.
setImmediate(note("immediate"));
import("node:path").then(note("node's module"));
Promise.resolve().then().then().then(note("promise"));
await import("../helpers/patterns.mjs").then(note("file"));

// Reading a file takes several turns.
await new Promise((resolve) => {
  readFile("input.txt", () => resolve(order.push("read")));
  setImmediate(() => setImmediate(note("second immediate")));
});
await new Promise((resolve) => stat("input.txt", resolve));
console.log(order, () => constants);
