function place(size, taken = []) {
  if (taken.length === size) return [taken];
  const isSafe = (column) => taken.every((other, row) => other !== column && Math.abs(other - column) !== taken.length - row);
  return [...Array(size).keys()].filter(isSafe).flatMap((column) => place(size, [...taken, column]));
}
console.group("solutions: %i", place(6).length);
console.log(place(6)[0].map((column) => "·".repeat(column) + "Q").join("\n"));
console.count();
console.assert(false, "no %s", "way");
console.groupEnd();
console.log(place(6));
