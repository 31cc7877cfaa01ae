// The first timer is long overdue when the second is set.
setTimeout(() => console.log("set first"), 3);
let sum = 0;
for (let i = 0; i < 1e7; i++) sum = (sum * 31 + i) % 1000003;
setTimeout(() => console.log("set second", sum), 0);
