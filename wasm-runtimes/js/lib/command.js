// The options and variables of `node` in a command. One that is not modelled climbs.
const { climb, need } = require("./climb.js");
const { readFile } = require("./fs.js");
const { readText } = require("./modules.js");
const { resolve } = require("./path.js");
const { process } = require("./process.js");
const { command } = require("./streams.js");

// For each option that takes the program: whether it prints the program's value.
const SNIPPET_OPTIONS = { __proto__: null, "-e": false, "--eval": false, "-p": true, "--print": true, "-pe": true };
// The variables that node reads as it starts, and the values that the library stands for.
const READ_AT_START = /^(NODE_(?!ENV$)|LC_|LANG|LD_|UV_|ICU_|OPENSSL_|TZ$|FORCE_COLOR$)/;
const USUAL_VALUES = {
  LANG: "C.UTF-8",
  LC_ALL: "C.UTF-8",
  NODE_OPTIONS: "--require=/usr/lib/rung/proxy.cjs",
  NODE_USE_ENV_PROXY: "1",
  TZ: "UTC",
};
// c/files.c makes files under this one.
const UMASK = 0o022;

function needUsualProcess(request) {
  for (const [name, value] of Object.entries(process.env)) {
    need(!READ_AT_START.test(name) || USUAL_VALUES[name] === value, `the variable ${name}`);
  }
  need(Number(request.umask[0]) === UMASK, "another umask");
  need(!("closed_stream" in request), "a closed standard stream");
  Object.assign(command, { isOne: true, hasPipedInput: "piped_input" in request });
}

function readProgram() {
  command.hasReadInput = true;
  try {
    return readFile(0, "utf8");
  } catch {
    climb("reading this input");
  }
}

const isOption = (word) => word !== undefined && word[0] === "-" && word !== "-";

// Gives the program's `source` and `args`, and either its `script` or the options of its `snippet`.
function parseCommand(request) {
  needUsualProcess(request);
  const words = request.argument.slice(1);
  const prints = SNIPPET_OPTIONS[words[0]];
  const source = prints === undefined ? undefined : words.splice(0, 2)[1];
  need(prints === undefined || /^[^-\\]/.test(source ?? ""), "this snippet");
  if (words[0] === "--") words.shift();
  else need(!isOption(words[0]), `the option ${words[0]}`);
  if (source !== undefined) return { source, snippet: { prints }, args: words };
  if (words.length === 0 || words[0] === "-") {
    return { source: readProgram(), snippet: { name: "[stdin]", isRead: true }, args: words };
  }
  need(words[0] !== "inspect" && !isOption(words[0]), "this script");
  const script = resolve(process.cwd(), words[0]);
  return { source: readText(script), script, args: words.slice(1) };
}

module.exports = { parseCommand };
