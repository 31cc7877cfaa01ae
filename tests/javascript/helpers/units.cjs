const factors = require("./factors.json");
exports.convert = (amount, from, to) => (amount * factors[from]) / factors[to];
