// An error that nothing caught. One whose words node may not share climbs, as its message is read.
const { toUtf8 } = require("./encodings.js");
const { roughly, messageOf, excerptOf, needPinned } = require("./errors.js");
const { inspect } = require("./inspect.js");
const { process, finish, needNoCatcher } = require("./process.js");
const { recordsOfError, record } = require("./report.cjs");
const { writeAll } = require("./streams.js");

const report = (key, text) => host.report(toUtf8(record(key, text, (it) => toUtf8(it).length)));

// Returns what reports an error, and prints it too if `prints`. Anything that climbs has done so by then.
function describe(error, prints = true) {
  needNoCatcher();
  const text = typeof error === "string" ? error : roughly(() => inspect(error));
  const records = recordsOfError(error, text, messageOf);
  return (heading = "") => {
    if (prints) writeAll(2, toUtf8(`${heading}${text}\n`));
    records.forEach(([key, value]) => report(key, value));
  };
}

function endWith(error) {
  needPinned("printing an uncaught error");
  const tell = describe(error);
  process.exitCode = 1;
  const status = finish(1);
  tell(excerptOf(error));
  host.exit(status);
}

module.exports = { report, describe, endWith };
