// E2B's published JavaScript SDKs, against a running `rung serve`.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Sandbox } from "@e2b/code-interpreter";
import { CommandExitError, Sandbox as PlainSandbox } from "e2b";

// For what may have to start an emulated VM.
const SLOW = 600_000;

async function create(t, options = {}) {
  const sandbox = await Sandbox.create({ timeoutMs: SLOW, requestTimeoutMs: SLOW, ...options });
  t.after(() => sandbox.kill());
  return sandbox;
}

async function tier({ sandboxId }) {
  const { E2B_API_URL, E2B_API_KEY } = process.env;
  const headers = { Authorization: `Bearer ${E2B_API_KEY}` };
  return (await (await fetch(`${E2B_API_URL}/v1/sessions/${sandboxId}`, { headers })).json()).tier;
}

test("files and cells stay in wasm", async (t) => {
  const sandbox = await create(t);
  const { files } = sandbox;
  await files.write([{ path: "a/é", data: "one" }, { path: "a/empty", data: "" }]);
  await files.write("packed", "two", { gzip: true, metadata: { by: "me" } });
  const code = "print(open('a/é').read()); open('packed').read()";
  const { logs, text } = await sandbox.runCode(code, { timeoutMs: SLOW });
  assert.deepEqual([logs.stdout, text], [["one\n"], "two"]);
  assert.equal((await sandbox.runCode("1 / 0")).error.name, "ZeroDivisionError");

  assert.deepEqual((await files.list("a")).map((it) => [it.name, it.size]), [["empty", 0], ["é", 3]]);
  assert.deepEqual((await files.getInfo("packed")).metadata, { by: "me" });
  assert.deepEqual([await files.read("a/empty"), await files.exists("b")], ["", false]);
  assert.equal(await (await fetch(await sandbox.downloadUrl("packed"))).text(), "two");
  assert.equal(await tier(sandbox), "wasm");
});

test("a sandbox is listed, paused, resumed and killed", async (t) => {
  const metadata = { "a b&": `${Math.random()} =%é` };
  const sandbox = await create(t, { metadata });
  await sandbox.runCode("kept = 1");
  await sandbox.pause();
  const listed = await PlainSandbox.list({ query: { metadata } }).nextItems();
  assert.deepEqual(listed.map((it) => [it.sandboxId, it.state]), [[sandbox.sandboxId, "paused"]]);
  assert.equal((await (await Sandbox.connect(sandbox.sandboxId)).runCode("kept")).text, "1");
  await sandbox.kill();
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(sandbox.files.list("."), /was not found/);
});

test("commands, terminals, watchers and contexts work in the VM", async (t) => {
  const sandbox = await create(t);
  const { commands, files, pty } = sandbox;
  assert.equal((await commands.run("echo $A", { envs: { A: "1" }, timeoutMs: SLOW })).stdout, "1\n");
  await assert.rejects(commands.run("exit 3"), (error) => {
    return error instanceof CommandExitError && error.exitCode === 3;
  });

  let shown = "";
  const onData = (bytes) => void (shown += Buffer.from(bytes));
  const terminal = await pty.create({ cols: 100, rows: 30, onData });
  await pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  assert.match(shown, /30 100/);

  let onEvent;
  const event = new Promise((resolve) => (onEvent = resolve));
  const watcher = await files.watchDir(".", onEvent);
  await files.write("new", "text");
  assert.deepEqual([(await event).type, (await event).name], ["create", "new"]);
  await watcher.stop();

  const context = await sandbox.createCodeContext({ language: "bash", cwd: "/tmp" });
  assert.deepEqual((await sandbox.runCode("pwd", { context })).logs.stdout, ["/tmp\n"]);
  await sandbox.removeCodeContext(context);
});
