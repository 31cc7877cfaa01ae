// What node loads before a job's script.

// Lets a script use `require` even if its `import` or top-level `await` makes it an ES module.
const { createRequire } = require("node:module");
const { resolve } = require("node:path");

const isInline = process.execArgv.includes("--eval");
globalThis.require ??= createRequire(resolve(isInline ? "[eval]" : process.argv[1] ?? "[stdin]"));

const { parse, reportError } = require("./records.cjs");
const start = require("./start.cjs");
if (isInline) start.checkSnippet();
else start.checkFile();

// node queues what a pipe will not take at once, and drops that at an exit or an error.
for (const name of ["stdout", "stderr"]) {
  const descriptor = Object.getOwnPropertyDescriptor(process, name);
  let stream;
  function get() {
    if (!stream) (stream = descriptor.get.call(process))._handle?.setBlocking?.(true);
    return stream;
  }
  if (descriptor.get && descriptor.configurable) Object.defineProperty(process, name, { ...descriptor, get });
}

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
  closeSync(3);
  return request;
}

if (process.env.RUNG_REQUEST) {
  const request = readRequest();
  const { readings, source } = request;
  require("./input.cjs").chooseForScript(request);
  if (readings[0].length > 0) require("./readings.cjs").repeat(parse(readings[0]));
  if (source) start.runStripped(source[0].toString());
  process.on("uncaughtExceptionMonitor", (error) => {
    if (process.listenerCount("uncaughtException") === 0) reportError(error);
  });
}
