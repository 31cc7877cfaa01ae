// Runs each program that it is given on node, as rung would, and prints what each did.
const { spawnSync } = require("node:child_process");

const answers = process.argv.slice(2).map((file) => {
  const { status, stdout, stderr } = spawnSync("sh", ["-c", 'cat input.txt | node "$@"', "sh", ...process.execArgv, file]);
  return [file, { exit_code: status, stdout: `${stdout}`, stderr: `${stderr}` }];
});
console.log(JSON.stringify(Object.fromEntries(answers)));
