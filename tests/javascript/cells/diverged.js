// %% {"tier": "wasm"}
const fs = require("node:fs");
import { createHash } from "node:crypto";
const rows = [{ when: new Date(0), big: 1n }, Buffer.from("é"), -0];
const index = new Map([["first", rows[0]]]);
const twice = (n) => 2 * n;
const counter = (function* () {})();
fs.writeFileSync("/tmp/note", "kept");
// No replay gets past a rollback.
// %% {"status": "ok"}
%checkpoint
// %% {"status": "ok"}
%rollback
// %% {"tier": "process", "value": "[ true, 1n, 'é', -0, 4, 'kept' ]", "moved": {"by": "transfer", "whole": false, "lost": ["counter", "hidden-state"]}}
Intl;
[index.get("first") === rows[0], rows[0].big, `${rows[1]}`, rows[2], twice(2), fs.readFileSync("/tmp/note", "utf8")];
// %% {"value": "32"}
createHash("sha256").digest().length;
