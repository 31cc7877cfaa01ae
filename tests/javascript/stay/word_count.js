const text = "The quick brown fox. The lazy dog; the END, and the fox again";
const counts = new Map();
for (const [word] of text.toLowerCase().matchAll(/\p{L}+/gu)) counts.set(word, (counts.get(word) ?? 0) + 1);
console.log(counts, [...counts].sort((a, b) => b[1] - a[1] || a[0].localeCompare(b[0])).slice(0, 4));
