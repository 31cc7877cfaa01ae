// A JavaScript and TypeScript context. README.md gives the protocol.
//
// A cell becomes the body of an async function, and what it declares becomes global. The function
// around all this keeps these names from the cells, and its parameters keep the cells' from it.
(function (require, process, Buffer, Promise, JSON, evaluate) {
  "use strict";
  const fs = require("node:fs");
  const { inspect, types } = require("node:util");

  const [NONCE, SANDBOX] = process.argv.splice(1);
  const MARK = `\0${NONCE}`;
  const DEBIAN = "/usr/share/nodejs";
  const MAX_TEXT = 1 << 20;
  // What the two threads share: the running cell's number, or one of these.
  const [IDLE, STOPPING] = [0, -1];
  const state = new Int32Array(new SharedArrayBuffer(4));

  // ---- Output

  function send(descriptor, data) {
    for (let done = 0; done < data.length; ) {
      try {
        done += fs.writeSync(descriptor, data, done);
      } catch (error) {
        // A child that shares the pipe may have made it non-blocking.
        if (error.code !== "EAGAIN" && error.code !== "EINTR") throw error;
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
      }
    }
  }

  // node's own streams queue output behind a busy loop, and stay stuck if stopped in a write.
  function writeDirectly(name, fd) {
    const stream = new (require("node:stream").Writable)();
    stream.fd = fd;
    stream.write = stream._write = (chunk, encoding, done = encoding) => {
      const charset = typeof encoding === "string" ? encoding : "utf8";
      send(fd, typeof chunk === "string" ? Buffer.from(chunk, charset) : chunk);
      if (typeof done === "function") process.nextTick(done);
      return true;
    };
    Object.defineProperty(process, name, { value: stream, configurable: true });
  }

  function text(value) {
    const whole = typeof value === "string" ? value : inspect(value);
    return (whole.length > MAX_TEXT ? `${whole.slice(0, MAX_TEXT)}…` : whole).toWellFormed();
  }

  function describe(error) {
    try {
      if (!types.isNativeError(error) && !(error instanceof Error)) {
        return { name: "Error", message: text(error), traceback: "" };
      }
      const isOwn = (line) => /^\s+at .*(\[eval\]|node:internal\/)/.test(line);
      const lines = text(error.stack ?? "").split("\n");
      const traceback = lines.filter((line) => !isOwn(line)).join("\n");
      return { name: text(error.name), message: text(error.message), traceback };
    } catch {
      return { name: "Error", message: "the thrown value cannot be shown", traceback: "" };
    }
  }

  // ---- From a cell to a function

  function optional(name) {
    try {
      return require.resolve(name) && require(name);
    } catch (error) {
      if (error.code !== "MODULE_NOT_FOUND") throw error;
    }
  }

  let acorn;
  function parse(code) {
    acorn ??= optional(`${DEBIAN}/acorn`);
    if (!acorn) {
      // Another image's node has a copy inside.
      const source = process.binding("natives")["internal/deps/acorn/acorn/dist/acorn"];
      new Function("exports", "module", source)((acorn = {}), {});
    }
    const leeway = { allowAwaitOutsideFunction: true, allowImportExportEverywhere: true };
    return acorn.parse(code, { ecmaVersion: "latest", preserveParens: true, ...leeway });
  }

  function parses(code) {
    try {
      return Boolean(parse(code));
    } catch {
      return false;
    }
  }

  function withoutTypes(code) {
    // Compilers are slow to load. `f<T>(x)` is the one form that parses as both and differs.
    if (!code.includes("<") && parses(code)) return code;
    const { stripTypeScriptTypes } = require("node:module");
    if (stripTypeScriptTypes) return stripTypeScriptTypes(code, { mode: "transform" });
    const plugin = optional(`${DEBIAN}/@babel/plugin-transform-typescript`);
    if (plugin) {
      // A later cell may use an import that this one does not.
      const plugins = [[plugin, { onlyRemoveTypeImports: true, allowDeclareFields: true }]];
      const alone = { babelrc: false, configFile: false, browserslistConfigFile: false };
      const options = { ...alone, plugins, retainLines: true, highlightCode: false };
      try {
        return require(`${DEBIAN}/@babel/core`).transformSync(code, options).code;
      } catch (error) {
        throw new SyntaxError(error.message.replace(/^unknown( file)?: /, ""));
      }
    }
    const compiler = optional("typescript");
    if (!compiler) {
      throw new Error("TypeScript needs a compiler: run `npm install typescript@5` in the sandbox");
    }
    const compilerOptions = { target: "es2022", module: "esnext", verbatimModuleSyntax: true };
    const done = compiler.transpileModule(code, { compilerOptions, reportDiagnostics: true });
    const [fault] = done.diagnostics;
    if (fault) throw new SyntaxError(compiler.flattenDiagnosticMessageText(fault.messageText, " "));
    return done.outputText;
  }

  function namesIn(pattern) {
    if (!pattern) return [];
    if (pattern.type === "Identifier") return [pattern.name];
    const inner = pattern.left ?? pattern.argument ?? pattern.value;
    return (pattern.properties ?? pattern.elements ?? [inner]).flatMap(namesIn);
  }

  const blank = (source) => source.replace(/[^\n]/g, " ");
  const isNode = (value) => typeof value?.type === "string";
  const hasOwnScope = (node) => /Function|^StaticBlock$/.test(node.type);

  // Gives the names to make global, the functions to declare, and the rest, each on its own lines.
  function translate(code) {
    if (/^\s*\{[^]*\}\s*$/.test(code) && parses(`(${code})`)) code = `(${code})`;
    const program = parse(code);
    const source = (node) => code.slice(node.start, node.end);
    const names = [];
    let [imports, functions] = ["", ""];

    // A node's source, with each child rewritten.
    function copy(node) {
      const children = Object.values(node).flat().filter(isNode);
      let [result, position] = ["", node.start];
      for (const child of children.sort((a, b) => a.start - b.start || b.end - a.end)) {
        if (child.start < position) continue;
        result += code.slice(position, child.start) + rewrite(child, node);
        position = child.end;
      }
      return result + code.slice(position, node.end);
    }

    function rewrite(node, parent) {
      if (parent === program) return statement(node);
      if (hasOwnScope(node)) return source(node);
      if (node.type === "AwaitExpression") return `await $rung.gate(${copy(node).slice(5)})`;
      if (node.kind === "var") return assignments(node, parent);
      if (parent.await && node === parent.body) {
        return `{await $rung.gate();${rewrite(node, {})}}`;
      }
      return copy(node);
    }

    function assignments(node, parent) {
      names.push(...node.declarations.flatMap(({ id }) => namesIn(id)));
      if (parent.left === node) return copy(node.declarations[0]);
      let [list, position] = ["", node.start + node.kind.length];
      for (const one of node.declarations) {
        const reset = one.init || node.kind === "var" ? "" : "=void 0";
        list += code.slice(position, one.start) + copy(one) + reset;
        position = one.end;
      }
      return `void(${list})${parent.init === node ? "" : ";"}`;
    }

    function importing(node) {
      const key = ({ type, imported }) =>
        imported?.name ?? imported?.value ?? (type === "ImportDefaultSpecifier" ? "default" : null);
      const locals = node.specifiers.map(({ local }) => local.name);
      const keys = JSON.stringify(node.specifiers.map(key));
      names.push(...locals);
      imports += `[${locals}]=await $rung.load(${source(node.source)},${keys});`;
    }

    function statement(node) {
      if (node.declaration) {
        const { declaration: inner } = node;
        const start = blank(code.slice(node.start, inner.start));
        return inner.id || inner.kind ? start + statement(inner) : `;${start}(${copy(inner)});`;
      }
      if (node.type === "VariableDeclaration") return assignments(node, program);
      if (node.type === "ClassDeclaration") {
        names.push(node.id.name);
        return `${node.id.name}=${copy(node)};`;
      }
      if (node.type === "ExpressionStatement" && node === last) {
        return `return(${rewrite(node.expression, node)});`;
      }
      if (node.type === "ImportDeclaration") {
        importing(node);
      } else if (node.type === "FunctionDeclaration") {
        names.push(node.id.name);
        functions += blank(code.slice(functions.length, node.start)) + source(node);
      } else if (!node.type.startsWith("Export")) {
        return rewrite(node, {});
      }
      return `;${blank(source(node)).slice(1)}`;
    }

    const isEmpty = ({ type, declaration }) => /^(Empty|ExportNamed)/.test(type) && !declaration;
    const last = program.body.findLast((node) => !isEmpty(node));
    const body = copy(program).replace(/^#!/, "//");
    return { names, functions, body: `(async($rung)=>{${imports}${body}\n})` };
  }

  function execute(cell) {
    const isTyped = /^(ts|typescript)$/.test(cell.language);
    let parts;
    try {
      parts = translate(isTyped ? withoutTypes(cell.code) : cell.code);
    } catch (error) {
      error.stack = `${error.name}: ${error.message}`;
      throw error;
    }
    const label = `\n//# sourceURL=cell-${cell.number}`;
    const body = evaluate(parts.body + label);
    for (const name of parts.names) {
      // Some of node's globals cannot be assigned to.
      const plain = { value: globalThis[name], writable: true, configurable: true };
      Reflect.defineProperty(globalThis, name, plain);
    }
    evaluate(parts.functions + label);
    // A cell that was interrupted while it waited must not wake up later.
    const hold = (promise) => promise.finally(() => cell !== running && new Promise(() => {}));
    const gate = (value) => hold(Promise.resolve(value));
    async function load(specifier, keys) {
      const found = await gate(import(specifier));
      // In TypeScript it may be a type.
      const missing = isTyped ? undefined : keys.find((key) => key !== null && !(key in found));
      if (missing) throw new SyntaxError(`'${specifier}' has no export named '${missing}'`);
      return keys.map((key) => (key === null ? found : found[key]));
    }
    return body({ gate, load });
  }

  // ---- Interrupts

  // Runs in a thread of its own, since the main one hears no signal while it is busy.
  function watch() {
    const { parentPort, workerData } = require("node:worker_threads");
    const { state, STOPPING } = workerData;
    const PATIENCE = 250;
    process.noDeprecation = true;
    const signal = new (process.binding("signal_wrap").Signal)();
    signal.onsignal = () => {
      const number = Atomics.load(state, 0);
      if (number <= 0) return;
      parentPort.postMessage({ interrupted: number });
      Atomics.wait(state, 0, number, PATIENCE);
      if (Atomics.compareExchange(state, 0, number, STOPPING) !== number) return;
      const session = new (require("node:inspector").Session)();
      session.connectToMainThread();
      // If nothing is running by now, the next thing to run is stopped. Let that be harmless.
      const nudges = setInterval(() => parentPort.postMessage({}), 20);
      session.post("Runtime.terminateExecution", () => {
        clearInterval(nudges);
        session.disconnect();
        Atomics.store(state, 0, number);
        parentPort.postMessage({ interrupted: number });
        // The same again, for a callback that is busy each time it is called.
        setTimeout(() => Atomics.load(state, 0) === number && signal.onsignal(), PATIENCE);
      });
    };
    signal.start(require("node:os").constants.signals.SIGINT);
    // A signal from before a cell is heard first, and so is dropped.
    parentPort.on("message", (number) =>
      setImmediate(() => {
        Atomics.store(state, 0, number);
        parentPort.postMessage({ started: number });
      }),
    );
  }

  // A callback that is stopped leaves node's stack of async contexts uneven, and node would abort.
  function allowStops() {
    process.noDeprecation = true;
    const { async_hook_fields: fields, constants } = process.binding("async_wrap");
    process.noDeprecation = false;
    if (fields) fields[constants.kCheck] = 0;
  }

  // ---- Copies of the sandbox

  // The image of a sandbox that an earlier release paused has none.
  const generators = optional("/usr/lib/rung/generators.cjs");
  generators?.replaceMathRandom();
  let sandbox = SANDBOX;

  // Ends the context rather than let two copies draw the same numbers.
  function reseedIfCopied(cell) {
    if (cell.sandbox === undefined || cell.sandbox === sandbox) return;
    sandbox = cell.sandbox;
    try {
      if (!generators) throw new Error("the sandbox's image is too old");
      generators.reseed();
    } catch (error) {
      send(2, Buffer.from(`rung: cannot reseed this copy's generators: ${error.message}\n`));
      process.exit(1);
    }
  }

  // ---- Cells, in order

  const waiting = [];
  let [running, count, hasEnded] = [null, 0, false];

  function advance() {
    if (running) return;
    if (waiting.length === 0) return hasEnded && process.exit(0);
    running = { ...JSON.parse(waiting.shift()), number: ++count };
    reseedIfCopied(running);
    watcher.postMessage(count);
  }

  async function run(cell) {
    cell.earlier = Object.keys(cell.env ?? {}).map((name) => [name, process.env[name]]);
    Object.assign(process.env, cell.env);
    let answer;
    try {
      const value = await execute(cell);
      answer = { value: value === undefined ? null : text(value) };
    } catch (error) {
      answer = { error: describe(error) };
    }
    // After the callbacks and unhandled rejections that are already due.
    later(() => finish(cell, answer));
  }

  function finish(cell, answer) {
    if (cell !== running) return;
    if (Atomics.compareExchange(state, 0, cell.number, IDLE) !== cell.number) return;
    Atomics.notify(state, 0);
    for (const [name, value] of cell.earlier ?? []) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
    const line = JSON.stringify({ value: null, outputs: [], error: null, ...answer });
    send(2, Buffer.from(`${MARK}\n`));
    send(1, Buffer.from(`${MARK}${line}\n`));
    running = null;
    advance();
  }

  function hear({ started, interrupted }) {
    if (!running) return;
    if (started === running.number) Promise.resolve(running).then(run);
    if (interrupted === running.number) {
      finish(running, { error: { name: "KeyboardInterrupt", message: "", traceback: "" } });
    }
  }

  // node cannot move a descriptor, so a child holds the real standard input and passes it on.
  function takeRequests() {
    const { spawn } = require("node:child_process");
    const relay = spawn("/bin/sh", ["-c", "trap '' INT; exec cat"], { stdio: [0, "pipe", 2] });
    fs.closeSync(0);
    fs.openSync("/dev/null", "r");
    let partial = "";
    relay.stdout.setEncoding("utf8");
    relay.stdout.on("data", (chunk) => {
      const lines = chunk.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop();
      waiting.push(...lines);
      advance();
    });
    relay.stdout.on("end", () => {
      hasEnded = true;
      advance();
    });
    process.on("exit", () => relay.kill());
  }

  const later = setImmediate;
  process.on("SIGINT", () => {});
  process.on("uncaughtException", (error) => {
    const { message, traceback } = describe(error);
    send(2, Buffer.from(`Uncaught ${traceback || message}\n`));
  });
  writeDirectly("stdout", 1);
  writeDirectly("stderr", 2);
  // Before the thread starts, which could else take the descriptor 0 while it is free.
  takeRequests();
  allowStops();
  const watcher = new (require("node:worker_threads").Worker)(`(${watch})()`, {
    eval: true,
    env: {},
    execArgv: [],
    workerData: { state, STOPPING },
  });
  watcher.on("message", hear);
  watcher.on("error", (error) => {
    send(2, Buffer.from(`rung: this node cannot serve a context: ${error.message}\n`));
    process.exit(1);
  });
})(require, process, Buffer, Promise, JSON, eval);
