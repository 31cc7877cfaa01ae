let count = 0;
const timer = setInterval(() => {
  console.log("tick", ++count);
  if (count === 3) clearInterval(timer);
}, 3);
clearTimeout(setTimeout(() => console.log("never"), 1));
setTimeout(() => console.log("never"), 60_000).unref();
process.once("beforeExit", () => setTimeout(console.log, 1, "one more"));
