const graph = { a: { b: 7, c: 2 }, b: { d: 1 }, c: { b: 3, d: 8 }, d: {}, e: { a: 1 } };
const distance = Object.fromEntries(Object.keys(graph).map((node) => [node, node === "a" ? 0 : Infinity]));
for (const open = new Set(Object.keys(graph)); open.size > 0; ) {
  const node = [...open].reduce((a, b) => (distance[b] < distance[a] ? b : a));
  open.delete(node);
  for (const [next, cost] of Object.entries(graph[node])) distance[next] = Math.min(distance[next], distance[node] + cost);
  console.log(node, open);
}
console.log(distance);
