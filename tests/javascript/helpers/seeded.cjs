// Choices that are the same in every run. A program's argument, if it has one, is how many cases it tries.
let state = 1;
const below = (count) => (state = (state * 48271) % 2147483647) % count;

module.exports = { below, pick: (items) => items[below(items.length)], cases: (usual) => Number(process.argv[2] ?? usual) };
