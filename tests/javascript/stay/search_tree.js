class Node {
  constructor(value) {
    Object.assign(this, { value, left: null, right: null });
  }
}
function insert(node, value) {
  if (!node) return new Node(value);
  const side = value < node.value ? "left" : "right";
  node[side] = insert(node[side], value);
  return node;
}
const root = [5, 2, 8, 1, 9, 3, 0, 4].reduce(insert, null);
console.log(root);
console.dir(root, { depth: null });
