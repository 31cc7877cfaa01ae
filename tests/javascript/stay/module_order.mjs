process.nextTick(() => console.log("tick"));
Promise.resolve().then(() => console.log("promise"));
console.log(typeof module, typeof require("path").join, this, import.meta.url.endsWith("/module_order.mjs"));
