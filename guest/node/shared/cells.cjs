// Carries out a cell's plan, from tiers/src/javascript/cell.rs, in the same way in wasm and on node.
//
// What a cell declares is a property of the global object, so that a later cell can declare it again.
const { Error, JSON, Map, Object, Promise, Set, SyntaxError, TypeError, WeakMap, queueMicrotask } = globalThis;
const { toString } = Function.prototype;

// Whether each name that cells have declared is constant.
const declared = new Map();
// The functions that can be made again from their source, and what must come before that.
const portable = new WeakMap();
// The module and the key of each name that is bound to an export.
const imported = new Map();
// What a rewritten cell knows as `$rung`.
const helpers = {};
let [builtIn, script, load, plan] = [new Set()];

function bind(name, descriptor) {
  // In wasm, some of node's globals cannot be looked at.
  delete globalThis[name];
  Object.defineProperty(globalThis, name, { ...descriptor, enumerable: true, configurable: true });
  declared.set(name, "get" in descriptor);
  imported.delete(name);
}

function refuse() {
  throw new TypeError("Assignment to constant variable.");
}

function declare(name, isConstant, value) {
  bind(name, isConstant ? { get: () => value, set: refuse } : { value, writable: true });
}

function notePortable(name) {
  if (plan.portable.includes(name)) portable.set(globalThis[name], plan.opening);
}

const declaring = (isConstant) => (values) => {
  for (const [name, value] of Object.entries(values)) {
    declare(name, isConstant, value);
    if (isConstant && typeof value === "function") notePortable(name);
  }
};

// `load` imports as a script in that place would.
function open(place) {
  ({ script, load } = place);
  const [module, dirname] = [{ exports: {} }, script ? script.replace(/\/[^/]*$/, "") : "."];
  const { require, folder } = place;
  require.main = module;
  Object.assign(globalThis, { require, module, exports: module.exports, __filename: script ?? "[eval]", __dirname: dirname });
  const filename = script ?? `${folder}/[eval]`;
  const meta = { dirname: script ? dirname : folder, filename, url: `file://${encodeURI(filename)}` };
  Object.assign(helpers, { constant: declaring(true), variable: declaring(false), import: load, meta });
  Object.defineProperty(globalThis, "$rung", { value: helpers });
  builtIn = new Set(Object.getOwnPropertyNames(globalThis));
}

async function importAll({ imports, isTyped }) {
  for (const { from, attributes, names } of imports) {
    const found = await load(from, attributes ? { with: attributes } : undefined);
    // In wasm, any other way to look for an export that only node has would climb.
    const keys = Object.getOwnPropertyNames(found);
    for (const [name, key] of names) {
      if (key === null || keys.includes(key)) {
        bind(name, { get: () => (key === null ? found : found[key]), set: refuse });
        imported.set(name, [from, key]);
      } else if (!isTyped) {
        // In TypeScript it may be a type.
        throw new SyntaxError(`The requested module '${from}' does not provide an export named '${key}'`);
      }
    }
  }
}

function raise(error) {
  queueMicrotask(() => {
    throw error;
  });
}

// Begins a cell. Once nothing is left to wait for, `finish` returns its value, if that is wanted and
// is not a timer. The cell's own error goes to `onError`, or else is an uncaught one. `onSettled` is
// called once its top level and its value have settled without an error.
function start(request, evaluate, isTimer, { onError = raise, onSettled } = {}) {
  const own = (plan = JSON.parse(request.source[0]));
  if (own.error) throw new SyntaxError(own.error);
  const name = script && request.line[0] !== "0" ? script : `<cell ${request.cell[0]}>`;
  function runBody() {
    for (const name of own.variables) {
      declare(name, false, declared.has(name) || !builtIn.has(name) ? globalThis[name] : undefined);
    }
    evaluate(own.functions, name);
    own.variables.filter((name) => typeof globalThis[name] === "function").forEach(notePortable);
    helpers.body = evaluate(own.body, name);
    // Only what `evaluate` runs can be interrupted on node. Stacks leave such a name out.
    return evaluate("(0, $rung.body)()", "node:rung");
  }
  let [isDone, value] = [false];
  function keep(last) {
    isDone = true;
    if (last && request.wants_value && !isTimer(last[0])) [value] = last;
    if (value instanceof Promise) value.then(keepResult, onError);
    else onSettled?.();
  }
  function keepResult(result) {
    value = result;
    onSettled?.();
  }
  (own.imports.length > 0 ? importAll(own).then(runBody) : runBody()).then(keep, onError);
  return {
    finish() {
      if (!isDone) throw new Error("the cell awaits something that can never happen");
      return value;
    },
  };
}

// Sets a cell's own variables, and returns what takes that back.
function setVariables(env, request) {
  const former = (request.local ?? []).map((variable) => {
    const name = variable.slice(0, variable.indexOf("="));
    const old = env[name];
    env[name] = variable.slice(name.length + 1);
    return [name, old];
  });
  return () => former.reverse().forEach(([name, old]) => (old === undefined ? delete env[name] : (env[name] = old)));
}

// The session's own globals, and whether each is constant.
function variables() {
  const own = Object.keys(globalThis).filter((name) => declared.has(name) || !builtIn.has(name));
  return own.map((name) => [name, declared.get(name) ?? false]);
}

const sourceOf = (value) => portable.has(value) && `${portable.get(value)}(${toString.call(value)})`;

module.exports = { open, start, setVariables, declare, variables, sourceOf };
module.exports.importOf = (name) => imported.get(name);
module.exports.INTERRUPTED = 130;
module.exports.INTERRUPTION = [["error_name", "Interrupted"], ["error_message", "the cell was interrupted"]];
