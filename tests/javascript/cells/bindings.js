// Each marker has what the cell's result must include, in any tier.
// %% {"value": "[ 3, 'f', 2, 0 ]"}
const a = 1, { b } = { b: 2 };
let count = 0, early = f();
for (var i = 0; i < 2; i++);
function f() {
  return "f";
}
[a + b, early, i, count];
// %% {"value": null}
const callF = () => f() + count++;
class Set {
  #size = a;
  get size() {
    return this.#size;
  }
}
// %% {"value": "[ 'g0', 1, 5, 5, 'own' ]"}
const a = 5;
const f = () => "g";
function fetch() {
  return "own";
}
[callF(), count, a, new Set().size, fetch()];
// %% {"status": "error", "exit_code": 1, "stdout": "", "error": {"name": "TypeError", "message": "Assignment to constant variable."}}
let before = "kept";
setTimeout(() => console.log("cancelled"), 1);
a = 6;
// %% {"status": "error", "error": {"name": "SyntaxError", "message": "line 30: …"}}
let a = ;
// %% {"stdout": "late\n", "value": "'kept b.txt'"}
import { basename } from "node:path";
import * as files from "node:fs/promises";
await files.writeFile("note", before);
setTimeout(() => console.log("late"), 2);
(async () => `${await files.readFile("note", "utf8")} ${basename("a/b.txt")}`)();
// %% {"status": "error", "error": {"name": "ReferenceError", "message": "nothing is not defined"}}
(async () => nothing)();
// %% {"status": "error", "error": {"message": "the cell awaits something that can never happen"}}
await new Promise(() => {});
// %% {"value": "{ text: '\\n// %%\\n' }"}
{ text: `
// %%
` }
// %% {"status": "ok", "stdout": "soon\n", "value": null}
setTimeout(() => console.log("soon"));
// %% {"stderr": "{ code: 5 }\n", "error": {"name": "Error", "message": "{ code: 5 }"}}
throw { code: 5 };
// %% {"status": "error", "exit_code": 3}
process.exitCode = 3;
// %% {"status": "ok", "value": "[ 1n, 0 ]"}
function down(n) {
  return n && down(n - 1);
}
[1n, (await import("node:assert")).ok(require.main === module) ?? down(3)];
// %% {"status": "timeout", "restarted": false}
count = 7;
for (;;) try { count += 0; } catch {}
// %% {"status": "timeout", "restarted": false}
await new Promise((resolve) => setTimeout(resolve, 1e6));
// %% {"value": "7"}
count;
// %% {"exit_code": 4, "restarted": true}
process.exit(4);
// %% {"value": "[ 'undefined', 'kept' ]"}
[typeof count, fs.readFileSync("note", "utf8")];
