// An error's stack, much as node has it: the job's own frames, without node's or any column.
//
// That is not exact, so it serves only for the standard error of a job that may not climb, and for the
// error that ends a cell. Any other use of a stack climbs.
const { need, define } = require("./climb.js");

const FRAME = /^ {4}at (.*?) \(([/<].*):(\d+):\d+\)$/;
const sources = new Map();
// For an error whose `message` cannot be read, one that is much like it, and what is before that.
const roughMessages = new WeakMap();
let [isRough, mayClimb] = [false, false];

function roughly(show) {
  const wasRough = isRough;
  isRough = true;
  try {
    return show();
  } finally {
    isRough = wasRough;
  }
}

// For what a program prints on standard error.
const roughlyIfPinned = (show) => (mayClimb ? show() : roughly(show));

// Gives an error a message that is only for `roughly`.
function setRoughMessage(error, message) {
  roughMessages.set(error, message);
  host.absent(error, "message", "this assertion's message needs node", false);
}

const messageOf = (error) => (mayClimb ? undefined : roughMessages.get(error)) ?? error.message;
const nameOfFile = (file) => (file.endsWith("/[eval]") ? "[eval]" : file);

function framesOf(error) {
  const found = (host.framesOf(error) ?? "").split("\n").map((line) => FRAME.exec(line));
  const frames = found.filter(Boolean).map(([, name, file, line]) => ({ name, file, line }));
  // V8 leaves out the constructors of the error's own classes.
  for (let kind = error.constructor; typeof kind === "function"; kind = Object.getPrototypeOf(kind)) {
    const at = frames.findIndex(({ name }) => name === kind.name);
    if (at >= 0) return frames.slice(at + 1);
  }
  return frames;
}

function stackOf(error, className) {
  need(isRough && host.framesOf(error) !== undefined, "an error's stack");
  let name = `${error.name}`;
  if (error.code === "ERR_ASSERTION") name += ` [${error.code}]`;
  else if (name.endsWith("Error") && className !== name) name = className.includes(name) ? className : `${className} [${name}]`;
  const head = [name, `${messageOf(error) ?? ""}`].filter(Boolean).join(": ");
  const lines = framesOf(error).map(({ name, file, line }) => {
    const place = `${nameOfFile(file)}:${line}`;
    return `\n    at ${name[0] === "<" ? place : `${name} (${place})`}`;
  });
  return head + lines.join("");
}

// The line where an error was made, as node shows it above an uncaught one.
function excerptOf(error) {
  const [frame] = Object(error) === error ? framesOf(error) : [];
  const text = sources.get(frame?.file)?.split(/\r?\n/)[frame.line - 1];
  if (text === undefined) return "";
  return `${nameOfFile(frame.file)}:${frame.line}\n${text}\n${/^\s*/.exec(text)[0]}^\n\n`;
}

// What node throws for a rejection that nothing handles.
function errorOfRejection(reason) {
  if (host.framesOf(reason) !== undefined) return reason;
  need(Object(reason) !== reason && typeof reason !== "symbol", "a rejection with this object");
  const error = new Error(
    "This error originated either by throwing inside of an async function without a catch block, or by " +
      `rejecting a promise which was not handled with .catch(). The promise rejected with the reason "${reason}".`,
  );
  define(error, { name: "UnhandledPromiseRejection" });
  return Object.assign(error, { code: "ERR_UNHANDLED_REJECTION" });
}

const noteSource = (file, source) => void sources.set(file, source);
module.exports = { roughly, roughlyIfPinned, setRoughMessage, messageOf, stackOf, excerptOf, errorOfRejection, noteSource };
module.exports.setMayClimb = (may) => (mayClimb = may);
module.exports.needPinned = (what) => need(!mayClimb, what);
