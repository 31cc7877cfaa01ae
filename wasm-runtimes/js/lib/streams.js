// The three standard streams, which are never terminals here.
const { Buffer, view } = require("./buffer.js");
const { need, partial } = require("./climb.js");
const { bytesOf, encodingOf, fromUtf8 } = require("./encodings.js");
const { emitterOf } = require("./events.js");
const { nextTick, setReader } = require("./loop.js");

const CHUNK = 65536;

// What only `node` in a command must mind, whose streams are as it finds them.
const command = { isOne: false, hasPipedInput: true, hasReadInput: false };
const written = [0, 0, 0];

// node queues what a pipe will not take at once, and drops that at an exit.
const needNothingQueued = () => need(!command.isOne || written[1] + written[2] <= CHUNK, "an exit after so much output");

// Gives the error's number if it fails.
function writeAll(fd, bytes) {
  for (let rest = bytes; rest.length > 0; ) {
    const count = host.write(fd, rest);
    if (count < 0) return count;
    rest = count === rest.length ? [] : rest.subarray(count);
  }
  return bytes.length;
}

function output(title, fd) {
  function write(data, ...more) {
    const callback = typeof more.at(-1) === "function" && more.pop();
    const count = writeAll(fd, bytesOf(data, more[0]));
    need(count >= 0, "a failed write");
    written[fd] += count;
    if (callback) nextTick(callback, null);
    return true;
  }
  const { methods } = emitterOf(title, ["error"], () => stream);
  const stream = partial(title, { ...methods, write, fd, isTTY: undefined, columns: undefined, rows: undefined });
  return stream;
}

// Where the last character starts, if `bytes` end inside it.
function wholeLength(bytes) {
  for (let back = 1; back <= 3; back++) {
    const byte = bytes[bytes.length - back];
    if (byte >= 0xc0) return Math.clz32(~byte << 24) > back ? bytes.length - back : bytes.length;
    if (!(byte >= 0x80)) break;
  }
  return bytes.length;
}

// Gives a function that decodes each piece of a stream, and then takes an empty one.
function makeDecoder() {
  let held = new Uint8Array();
  return (piece) => {
    const bytes = Buffer.concat([held, piece]);
    const length = piece.length > 0 ? wholeLength(bytes) : bytes.length;
    held = bytes.subarray(length);
    return fromUtf8(bytes.subarray(0, length));
  };
}

// What `for await` reads from a source of events. `stop` hears if the loop is left early.
function makeQueue(stop) {
  const [items, waiting] = [[], []];
  let [taken, isOver] = [0, false];
  const END = { value: undefined, done: true };
  const iterator = {
    next() {
      if (taken < items.length) return Promise.resolve({ value: items[taken++], done: false });
      items.length = taken = 0;
      return isOver ? Promise.resolve(END) : new Promise((resolve) => waiting.push(resolve));
    },
    return: async () => (stop(), END),
    [Symbol.asyncIterator]: () => iterator,
  };
  const push = (value) => (waiting.length > 0 ? waiting.shift()({ value, done: false }) : items.push(value));
  const end = () => ((isOver = true), waiting.splice(0).forEach((resolve) => resolve(END)));
  return { iterator, push, end };
}

let [decode, isPaused, hasEnded] = [undefined, false, false];
const flow = () => setReader(isPaused || hasEnded ? undefined : readPiece);
const events = emitterOf("process.stdin", ["data", "end", "close", "error"], () => stdin, noteListener);

function noteListener(name) {
  need(!command.hasReadInput && (command.hasPipedInput || name !== "close"), "this use of process.stdin");
  if (name === "data") flow();
}

function readPiece() {
  const room = new Uint8Array(CHUNK);
  const count = host.read(0, room);
  need(count >= 0, "a failed read");
  const piece = view(room.slice(0, count));
  const data = decode ? decode(piece) : piece;
  if (data.length > 0) events.emit("data", data);
  if (count > 0) return;
  hasEnded = true;
  flow();
  events.emit("end");
  nextTick(events.emit, "close");
}

const stdin = partial("process.stdin", {
  ...events.methods,
  fd: 0,
  isTTY: undefined,
  pause: () => ((isPaused = true), flow(), stdin),
  resume: () => ((isPaused = false), flow(), stdin),
  setEncoding(name) {
    need(encodingOf(name) === encodingOf(), "this encoding of stdin");
    decode = makeDecoder();
    return stdin;
  },
  [Symbol.asyncIterator]() {
    const { iterator, push, end } = makeQueue(stdin.pause);
    stdin.on("data", push).on("end", end).resume();
    if (hasEnded) end();
    return iterator;
  },
});

const [stdout, stderr] = [output("process.stdout", 1), output("process.stderr", 2)];
module.exports = { stdin, stdout, stderr, writeAll, makeDecoder, makeQueue, command, needNothingQueued };
