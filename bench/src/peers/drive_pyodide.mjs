// Pyodide in node: a fresh sandbox is a new loadPyodide(). See mod.rs.

import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const { loadPyodide, version } = await import(pathToFileURL(process.argv[2]));
let printed = "";
let kept;
const load = () => loadPyodide({ stdout: (line) => (printed += `${line}\n`) });
const reply = (message) => console.log(JSON.stringify(message));

reply({ version });
for await (const line of createInterface({ input: process.stdin })) {
  const { code, fresh } = JSON.parse(line);
  try {
    if (!fresh) kept ??= await load();
    printed = "";
    const start = performance.now();
    (fresh ? await load() : kept).runPython(code);
    reply({ seconds: (performance.now() - start) / 1000, stdout: printed });
  } catch (error) {
    reply({ error: String(error.message).trim().split("\n").at(-1) });
  }
}
