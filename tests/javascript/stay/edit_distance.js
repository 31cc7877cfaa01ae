function distance(a, b) {
  let row = [...Array(b.length + 1).keys()];
  for (const [i, x] of [...a].entries()) {
    row = [...b].reduce((next, y, j) => [...next, Math.min(next[j] + 1, row[j + 1] + 1, row[j] + (x !== y))], [i + 1]);
  }
  return row.at(-1);
}
console.log(["sitting", "kitchen", "", "kitten"].map((word) => ({ word, edits: distance("kitten", word) })));
