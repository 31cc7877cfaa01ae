// What a comparator is asked decides the result when it is random or inconsistent.
let seed = 3;
const next = (below) => (seed = (seed * 48271) % 2147483647) % below;
const comparators = [(a, b) => a - b, () => next(3) - 1, (a, b) => a > b, (a, b) => (a > b ? 1 : -1), (a, b) => (next(20) ? b - a : a - b)];
for (const size of [0, 1, 2, 9, 63, 64, 130, 700]) {
  for (const make of [() => next(1000), (_, at) => (at % 100) * 5 + next(3), (_, at) => (at % 67) + 300 * next(2) * (at % 200 < 67)]) {
    const sums = comparators.map((compare) => {
      let sum = 0;
      const add = (value) => (sum = (sum * 31 + value) % 1000003);
      Array.from({ length: size }, make).sort((a, b) => (add(a), add(b), compare(a, b))).forEach(add);
      return sum;
    });
    console.log(size, ...sums);
  }
}
console.log([3, undefined, , 1].sort((a, b) => a - b));
const words = Array.from({ length: 300 }, () => Array.from({ length: next(4) }, () => (next(2) ? "aAbB"[next(4)] : String.fromCharCode(32 + next(95)))).join(""));
console.log(words.sort((a, b) => a.localeCompare(b)).join("|"));
