let seed = 7;
const next = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
const numbers = [0, 0.5, 1.5, 2.5, -2.5, 0.125, 1.005, 25, 250, 9.5, 99.95, 1e21, 1e-7, 2 ** 53, 2 ** -60, 5e-324, 1.7976931348623157e308, 123456789012345680000, 0.000001, -1e-9];
for (let count = 0; count < 150; count++) numbers.push(next() * 10 ** Math.floor(next() * 12), Math.floor(next() * 4000) / 16, next() / 2 ** count);
for (const [at, n] of numbers.entries()) {
  console.log(n, n.toFixed(0), n.toFixed(at % 5), n.toPrecision(1 + (at % 4)), n.toExponential(at % 3), n.toExponential(), n.toString(2 + (at % 35)), n | 0, Math.round(n), +`${n}` === n);
}
console.log((2 ** -60).toFixed(59), (0.1).toPrecision(40), [" 12 ", "1e3", "0b11", "1_0", "", "-", ".5.", "1e", "Infinity", "-0x1", "9007199254740993"].map((it) => [+it, parseFloat(it), parseInt(it)]));
