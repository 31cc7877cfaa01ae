// Lets a script use `require` even if its `import` or top-level `await` makes it an ES module.
const { createRequire } = require("node:module");
const { resolve } = require("node:path");

const isInline = process.execArgv.includes("--eval");
globalThis.require ??= createRequire(resolve(isInline ? "[eval]" : process.argv[1] ?? "[stdin]"));
