// The paths that asynchronous file calls have not finished with.
//
// On node such a call takes several steps, and another can see it half done. Here it is one step, so
// a call climbs if it meets one of those at or around its own path, unless both only read.
const { need } = require("./climb.js");

// How many calls have each path, and how many have it or one below it.
const makeCounts = () => ({ at: new Map(), within: new Map() });
const [reads, changes] = [makeCounts(), makeCounts()];

// An absolute path, and each folder above it.
function lineOf(path) {
  const line = [];
  for (const name of path.split("/")) {
    if (name === "..") line.shift();
    else if (name !== "" && name !== ".") line.unshift(`${line[0] ?? ""}/${name}`);
  }
  return line;
}

function needFree(paths, isChange) {
  for (const { at, within } of isChange ? [reads, changes] : [changes]) {
    if (at.size === 0) continue;
    const isMet = (line) => within.has(line[0]) || line.some((path) => at.has(path));
    need(!paths.map(lineOf).some(isMet), "a file call that overlaps another");
  }
}

function count(counts, path, step) {
  const total = (counts.get(path) ?? 0) + step;
  if (total > 0) counts.set(path, total);
  else counts.delete(path);
}

// Gives what ends the claim.
function claim(paths, isChange) {
  const { at, within } = isChange ? changes : reads;
  const lines = paths.map(lineOf);
  function add(step) {
    for (const line of lines) {
      count(at, line[0], step);
      for (const path of line) count(within, path, step);
    }
  }
  add(1);
  return () => add(-1);
}

function dropClaims() {
  for (const counts of [reads.at, reads.within, changes.at, changes.within]) counts.clear();
}

const needNoChanges = (what) => need(changes.at.size === 0, `${what} during a change to a file`);

module.exports = { needFree, claim, dropClaims, needNoChanges };
