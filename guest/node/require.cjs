// What node loads before a job's script.

// Lets a script use `require` even if its `import` or top-level `await` makes it an ES module.
const { createRequire } = require("node:module");
const { resolve } = require("node:path");

const isInline = process.execArgv.includes("--eval");
globalThis.require ??= createRequire(resolve(isInline ? "[eval]" : process.argv[1] ?? "[stdin]"));

const start = require("./start.cjs");
if (isInline) start.checkSnippet();
else start.checkFile();

// The host's tools, as asynchronous functions. The gateway is reached directly, and not as a proxy.
for (const name of process.env.RUNG_TOOLS?.split(",") ?? []) {
  globalThis[name] = async (...args) => {
    const request = require("node:http").request("http://127.0.0.1:3141/tools", { method: "POST" });
    request.end(JSON.stringify({ name, args }));
    const [response] = await require("node:events").once(request, "response");
    const { value, error } = await require("node:stream/consumers").json(response);
    if (error === undefined) return value;
    throw Object.assign(new Error(`${name}: ${error}`), { name: "ToolError" });
  };
}

// The records in a buffer. guest/python/rung_cell/records.py describes the format.
function parse(bytes) {
  const records = {};
  for (let at = 0; at < bytes.length; ) {
    const start = bytes.indexOf("\n", at) + 1;
    const [key, length] = bytes.toString("latin1", at, start).split(" ");
    at = start + parseInt(length);
    records[key] = bytes.subarray(start, at);
  }
  return records;
}

// The agent sends it on the socket 3, after its length. The script's own children get none.
function readRequest() {
  const { readSync, closeSync } = require("node:fs");
  function read(size) {
    const bytes = Buffer.alloc(size);
    for (let at = 0, count = 1; at < size && count > 0; at += count) count = readSync(3, bytes, at, size - at);
    return bytes;
  }
  delete process.env.RUNG_REQUEST;
  const request = parse(read(read(4).readUInt32LE()));
  [3, 4].forEach((descriptor) => closeSync(descriptor));
  return request;
}

if (process.env.RUNG_REQUEST) {
  const { readings, source } = readRequest();
  if (readings.length > 0) require("./readings.cjs").repeat(parse(readings));
  if (source) start.runStripped(source.toString());
}
