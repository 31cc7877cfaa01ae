// Lets a script use `require` even if its `import` or top-level `await` makes it an ES module.
const { createRequire } = require("node:module");
const { resolve } = require("node:path");

const isInline = process.execArgv.includes("--eval");
globalThis.require ??= createRequire(resolve(isInline ? "[eval]" : process.argv[1] ?? "[stdin]"));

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
