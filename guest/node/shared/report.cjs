// What the host is told, in the format that guest/python/rung_cell/records.py describes.
const { Error, String } = globalThis;

const MAX_TEXT = 1 << 20;

// `sizeOf` gives the length of a text in UTF-8. Only packed state is never cut.
exports.record = (key, whole, sizeOf) => {
  const isPacked = key === "state" || key === "outline";
  const text = !isPacked && whole.length > MAX_TEXT ? `${whole.slice(0, MAX_TEXT)}…` : whole;
  return `${key} ${sizeOf(text)}\n${text}`;
};

// `text` is how the thrown value is printed.
exports.recordsOfError = (thrown, text, messageOf = (error) => error.message) => {
  const [name, message] = thrown instanceof Error ? [thrown.name, messageOf(thrown)] : ["Error", text];
  return [["error_name", String(name)], ["error_message", String(message)], ["error_traceback", `${text}\n`]];
};
