function* naturals() {
  for (let n = 1; ; n++) yield n;
}
function* take(count, items) {
  for (const item of items) {
    if (count-- === 0) return;
    yield item;
  }
}
console.log([...take(30, naturals())].map((n) => n ** 3), naturals(), naturals, take(1, "ab").next());
