// Random nests of loops, jumps and handlers, with closures over the variables of each block.
const { below, pick, cases } = require("../helpers/seeded.cjs");

let names = 0;

// `place` has the visible variables, the labels of the loops around, and whether a `throw` may be made.
function block(place, depth) {
  const own = `v${names++}`;
  const inner = { ...place, variables: [...place.variables, own] };
  const statements = Array.from({ length: 1 + below(3) }, () => statement(inner, depth));
  return `{ let ${own} = ++count; ${statements.join(" ")} }`;
}

function loop(place, depth) {
  const [own, label] = [`v${names++}`, `l${names++}`];
  const head = pick([
    `for (let ${own} = 0; ${own} < 2; ${own}++)`,
    `for (let ${own} = 0; ${own}++ < 2; )`,
    `for (const ${own} of plain())`,
    `for (const ${own} in { a: 1, b: 2 })`,
    `for await (const ${own} of slow())`,
    `for await (const ${own} of [1, Promise.resolve(2)])`,
  ]);
  const mayThrow = place.mayThrow && !head.includes("await");
  const inner = { variables: [...place.variables, own], labels: [...place.labels, label], mayThrow };
  return `${label}: ${head} ${block(inner, depth - 1)}`;
}

function statement(place, depth) {
  const jumps = place.labels.flatMap((label) => ["break", "continue", `break ${label}`, `continue ${label}`]);
  const jump = () => `if (++count % ${2 + below(2)}) ${pick([...jumps, "return count", place.mayThrow ? "throw count" : ""])};`;
  const capture = () => `closures.push(() => ${pick(place.variables)});`;
  const inside = (more) => block({ ...place, ...more }, depth - 1);
  const leaves = [capture, capture, jump, () => "log.push(yield count);", () => "await 0;"];
  const nests = [
    () => loop(place, depth),
    () => loop(place, depth),
    () => `try ${inside({ mayThrow: true })} catch (error) { closures.push(() => error); ${inside()} }`,
    () => `try ${inside()} finally { log.push("finally"); ${inside()} }`,
    () => `switch (count % 3) { case 0: ${inside()} case 1: ${inside()} break; default: ${inside()} }`,
  ];
  return pick(depth > 0 ? [...leaves, ...nests] : leaves)();
}

async function run(source) {
  const [log, closures] = [[], []];
  let ticks = 0;
  function* plain() {
    try {
      yield* [1, 2];
    } finally {
      log.push("closed");
    }
  }
  async function* slow() {
    try {
      yield 1;
      yield 2;
    } finally {
      await 0;
      log.push(`closed at ${ticks}`);
    }
  }
  const make = new Function("log", "closures", "plain", "slow", `let count = 0; return (async function* () ${source})();`);
  const generator = make(log, closures, plain, slow);
  const requests = [1, 2, 3].map((value) => generator.next(value));
  let results;
  Promise.allSettled([...requests, generator.return(4), generator.next()]).then((all) => (results = all));
  for (; !results && ticks < 9999; ticks++) await 0;
  return JSON.stringify([results.map((it) => it.value?.value ?? it.reason), log, closures.map((it) => it()), ticks]);
}

(async () => {
  for (let count = cases(150); count > 0; count--) {
    console.log(await run(block({ variables: [], labels: [], mayThrow: true }, 3)));
  }
})();
