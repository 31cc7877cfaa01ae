// Puts in place what wasm-runtimes/js/lib/packing.js packed.
const { runInThisContext } = require("node:vm");
const { declare } = require("./shared/cells.cjs");

// An object that has nothing inside it yet.
function make([kind, from]) {
  switch (kind) {
    case "Module":
      return require(`node:${from}`);
    case "Function":
      return Object.defineProperty(runInThisContext(from[0]), "name", { value: from[1] });
    case "Buffer":
      return Buffer.from(from, "latin1");
    case "Array":
      return new Array(from);
    case "Date":
      return new Date(Number(from));
    case "RegExp":
      return new RegExp(...from);
  }
  const Kind = globalThis[kind];
  return typeof from === "string" ? new Kind(new Uint8Array(Buffer.from(from, "latin1")).buffer) : new Kind();
}

exports.unpack = (text) => {
  const { table, variables, env } = JSON.parse(text);
  const objects = table.map(make);
  const readers = { bigint: BigInt, number: Number, undefined() {}, object: (number) => objects[number] };
  readers.export = ([from, key]) => (key === "default" ? require(from) : require(from)[key]);
  const decode = (value) => (Array.isArray(value) ? readers[value[0]](value[1]) : value);
  table.forEach(([kind, from, properties], number) => {
    const object = objects[number];
    if (kind === "Map") from.forEach((pair) => object.set(...pair.map(decode)));
    if (kind === "Set") from.forEach((item) => object.add(decode(item)));
    for (const [key, value] of properties) {
      Object.defineProperty(object, key, { value: decode(value), writable: true, enumerable: true, configurable: true });
    }
  });
  Object.assign(process.env, env);
  const values = variables.map(([, , value]) => decode(value));
  variables.forEach(([name, isConstant], at) => declare(name, isConstant, values[at]));
};
