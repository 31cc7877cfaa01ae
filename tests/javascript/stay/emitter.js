const EventEmitter = require("events");

class Queue extends EventEmitter {
  push(job) {
    return this.emit("job", job, this.listenerCount("job"));
  }
}
const queue = new Queue();
const log = (...args) => console.log("job", ...args);
queue.on("job", log).once("job", () => console.log("first")).prependListener("job", () => console.log("before"));
EventEmitter.once(queue, "job").then(console.log);
console.log(queue.push("a"), queue.off("job", log).push("b"), queue.eventNames(), queue.removeAllListeners().push("c"));
