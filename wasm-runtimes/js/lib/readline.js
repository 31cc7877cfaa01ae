// `node:readline`, on stdin.
const { need, hasOnly, partial } = require("./climb.js");
const { emitterOf } = require("./events.js");
const { stdin, stdout, stderr, makeDecoder, makeQueue } = require("./streams.js");

function open(options, wrapQuestion) {
  need(hasOnly(options, "input", "output", "terminal", "crlfDelay", "prompt"), "this readline");
  const { input, output, terminal } = options ?? {};
  need(input === stdin && [undefined, stdout, stderr].includes(output) && !terminal, "this readline");
  const { emit, methods } = emitterOf("readline", ["line", "close", "SIGINT"], () => lines);
  const decode = makeDecoder();
  let [prompt, unfinished, isClosed, answer] = [options.prompt ?? "> ", "", false, undefined];

  function onData(piece) {
    const text = typeof piece === "string" ? piece : decode(piece);
    need(!/\r$|[\u2028\u2029]/.test(text), "this line ending");
    const parts = text.split(/\r\n|\n|\r/);
    parts[0] = unfinished + parts[0];
    unfinished = parts.pop();
    for (const line of parts) {
      const asked = answer;
      answer = undefined;
      if (asked) asked(line);
      else emit("line", line);
    }
  }
  function onEnd() {
    if (unfinished) emit("line", unfinished);
    close();
  }
  function close() {
    if (isClosed) return;
    isClosed = true;
    stdin.pause().off("data", onData).off("end", onEnd);
    emit("close");
  }
  function question(text, callback) {
    need(!isClosed && !answer && typeof callback === "function", "this question");
    answer = callback;
    output?.write(text);
  }

  const lines = partial("readline", {
    ...methods,
    close,
    question: wrapQuestion(question),
    setPrompt: (text) => void (prompt = text),
    prompt() {
      need(!isClosed && !answer, "this prompt");
      output?.write(prompt);
    },
    [Symbol.asyncIterator]() {
      const { iterator, push, end } = makeQueue(() => lines.off("line", push));
      lines.on("line", push).on("close", end);
      return iterator;
    },
  });
  stdin.on("data", onData).on("end", onEnd).resume();
  return lines;
}

const promising = (question) => (text, options) => {
  need(options === undefined, "this question");
  return new Promise((resolve) => question(text, resolve));
};
const promises = { createInterface: (options) => open(options, promising) };
module.exports = { createInterface: (options) => open(options, (it) => it), promises };
