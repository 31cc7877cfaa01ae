// Prints lib/node20.txt when node 20 runs it as a file: each built-in object, and its string keys. A
// star marks those that are enumerable. After a function come, in brackets, its length and any other
// name that it has, with `+` for a space.
const { holders } = require("../lib/holders.js");

function signature(key, value) {
  if (typeof value !== "function") return "";
  return `(${value.length}${value.name === key ? "" : `,${value.name.replaceAll(" ", "+")}`})`;
}

for (const [path, object] of holders(require)) {
  const entries = Object.getOwnPropertyNames(object).map((key) => {
    const { enumerable, value } = Object.getOwnPropertyDescriptor(object, key);
    return (enumerable ? "*" : "") + key + signature(key, value);
  });
  console.log(path + signature(path, object), ...entries);
}
