const [head, ...rows] = require("fs").readFileSync("orders.csv", "utf8").trim().split("\n")
  .map((line) => line.match(/"[^"]*"|[^,]+/g).map((cell) => cell.replace(/^"|"$/g, "")));
const orders = rows.map((row) => Object.fromEntries(head.map((name, at) => [name, isNaN(row[at]) ? row[at] : +row[at]])));
console.table(orders);
const totals = {};
for (const { customer, quantity, price } of orders) totals[customer] = (totals[customer] ?? 0) + quantity * price;
for (const [name, total] of Object.entries(totals)) console.log(name.padEnd(8, "."), total.toFixed(2).padStart(7));
console.table(totals);
console.table(orders, ["item", "none"]);
console.table([[1, "é"], [{ a: 1, b: 2, c: 3 }, [1, 2, 3, 4]], "日本"]);
console.table(new Map([["a", { b: 1 }]]));
console.table(new Set([1]));
console.table([]);
