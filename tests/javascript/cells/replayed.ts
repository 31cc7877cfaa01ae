// %% {"tier": "wasm"}
import { appendFileSync, readFileSync, type Stats } from "node:fs";
import { randomUUID } from "node:crypto";
enum Kind { Plain }
class Tally {
  constructor(private total: number = Kind.Plain) {}
  add = (more: number): number => (this.total += more);
}
const tally = new Tally();
const seen: unknown[] = [Math.random(), Date.now(), readFileSync(0, "utf8")];
// %% {"tier": "wasm", "status": "error"}
seen.push(Math.random(), performance.now(), randomUUID(), new Date());
appendFileSync("log", "a");
throw new Error(`${tally.add(1)}`);
// %% {"tier": "wasm"}
console.log(JSON.stringify(seen));
// %% {"tier": "process", "stdout": "once\n", "value": "[ 2, 'ab', 'typed' ]", "moved": {"by": "replay", "whole": true}}
console.log("once");
appendFileSync("log", "b");
Intl;
[tally.add(1), readFileSync("log", "utf8"), seen[2]];
// %% {"value": "[ [ '0', 'Other' ], 'Other' ]"}
enum Kind { Other }
{ enum Kind { Inner } }
[Object.keys(Kind), Kind[0]];
// %% {"status": "ok"}
const server = require("node:http").createServer((_: unknown, answer: any) => answer.end("served"));
await new Promise<void>((resolve) => server.listen("/tmp/socket", resolve));
// %% {"stdout": "served\n"}
void require("node:http").get({ socketPath: "/tmp/socket" }, (it: any) => it.on("data", (data: Buffer) => console.log(`${data}`)));
