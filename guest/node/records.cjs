// The agent's requests, and the report on the descriptor 4.
const { writeFileSync } = require("node:fs");
const { inspect } = require("node:util");
const { record, recordsOfError } = require("./shared/report.cjs");

const { byteLength } = Buffer;
const REPORT = 4;
const OWN_FRAME = /\n +at (.* \()?(async )?(node:|\/usr\/lib\/rung\/).*?(?=( \{|,)?$)/gm;

// The values of each key. guest/python/rung_cell/records.py describes the format.
function parse(bytes) {
  const records = {};
  for (let at = 0; at < bytes.length; ) {
    const start = bytes.indexOf("\n", at) + 1;
    const [key, length] = bytes.toString("latin1", at, start).split(" ");
    at = start + Number(length);
    (records[key] ??= []).push(bytes.subarray(start, at));
  }
  return records;
}

function report(key, text) {
  try {
    writeFileSync(REPORT, record(key, text, byteLength));
  } catch {
    // The job may have closed it.
  }
}

// How an uncaught error is printed, with the job's frames alone.
function textOf(error) {
  try {
    return typeof error === "string" ? error : inspect(error).replace(OWN_FRAME, "");
  } catch {
    return "a value that cannot be shown";
  }
}

function reportError(error) {
  try {
    recordsOfError(error, textOf(error)).forEach(([key, text]) => report(key, text));
  } catch {
    // Its own getters may throw.
  }
}

module.exports = { parse, report, textOf, reportError };
