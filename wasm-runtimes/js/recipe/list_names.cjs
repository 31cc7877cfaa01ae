// Prints lib/node20.txt when node 20 runs it as a file: the string keys of each built-in object. A
// star marks those that are enumerable.
const { holders } = require("../lib/holders.js");

for (const [path, object] of holders(require)) {
  const mark = (key) => (Object.prototype.propertyIsEnumerable.call(object, key) ? "*" : "") + key;
  console.log(path, ...Object.getOwnPropertyNames(object).map(mark));
}
