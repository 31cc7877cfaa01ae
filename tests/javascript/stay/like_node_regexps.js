// Random regular expressions with groups, repeats and lookarounds.
const { below, pick, cases } = require("../helpers/seeded.cjs");

function term(depth) {
  if (depth === 0 || below(2)) return pick(["a", "b", "C", ".", "[ab]", "[^a]", "\\w", "\\W"]) + repeat();
  if (below(5) === 0) return `${pick(["(?=", "(?!", "(?<=", "(?<!"])}${choice(depth - 1)})`;
  return below(8) ? `${pick(["(", "(?:"])}${choice(depth - 1)})${repeat()}` : pick(["^", "$", "\\b", "\\1"]);
}

const repeat = () => (below(2) ? "" : pick(["*", "+", "?", "{2}", "{0,2}", "{1,3}", "{2,}"]) + pick(["", "", "?"]));
const several = (make) => Array.from({ length: 1 + below(2) }, make);
const choice = (depth) => several(() => several(() => term(depth)).join("")).join("|");

for (let count = cases(400); count > 0; count--) {
  const pattern = new RegExp(choice(2), pick(["g", "gi"]));
  const text = Array.from({ length: below(7) }, () => pick([..."aabc "])).join("");
  console.log(`${pattern} on "${text}": ${JSON.stringify([...text.matchAll(pattern)])}`);
}
