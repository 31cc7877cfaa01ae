// The descriptor 0, which is the agent's pipe, or /dev/null for work that has no input.
const { closeSync, openSync } = require("node:fs");

// The agent's pipe, while /dev/null has its place. A session may be resumed with an input.
let pipe;
let isFirstRequest = true;

// A new descriptor gets the lowest free number.
function replaceInput(path) {
  closeSync(0);
  openSync(path, "r");
}

exports.chooseForScript = (records) => {
  if (records.no_input) replaceInput("/dev/null");
};

exports.chooseForCell = (records) => {
  // Later on, the event loop may be watching the pipe, and it cannot watch /dev/null.
  if (records.no_input && isFirstRequest) {
    pipe = openSync("/proc/self/fd/0", "r");
    replaceInput("/dev/null");
  } else if (!records.no_input && pipe !== undefined && !records.action) {
    replaceInput(`/proc/self/fd/${pipe}`);
    closeSync(pipe);
    pipe = undefined;
  }
  isFirstRequest = false;
};
