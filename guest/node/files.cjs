// A session's files at its climb: the descriptors that a replay has left open, and its folder.
const fs = require("node:fs");

const { process } = globalThis;
const { O_APPEND, O_RDONLY, O_RDWR, O_WRONLY } = fs.constants;
// node's own descriptors, and those of the job's that have been closed until `reopen`.
let own = new Set();
let released = [];
// The working directory at the end of the replay.
let folder;

// The descriptors of regular files.
function descriptors() {
  const numbers = fs.readdirSync("/proc/self/fd").map(Number);
  return numbers.filter((number) => fs.statSync(`/proc/self/fd/${number}`, { throwIfNoEntry: false })?.isFile());
}

exports.noteOwnDescriptors = () => {
  own = new Set(descriptors());
};

// Lets go of the files that a replay has had.
exports.release = () => {
  const field = (text, name) => text.match(new RegExp(`^${name}:\\s*(\\d+)`, "m"))[1];
  const numbers = descriptors().filter((number) => !own.has(number));
  released = numbers.map((number) => {
    const info = fs.readFileSync(`/proc/self/fdinfo/${number}`, "latin1");
    const path = fs.readlinkSync(`/proc/self/fd/${number}`, "buffer");
    const [flags, offset] = [parseInt(field(info, "flags"), 8), Number(field(info, "pos"))];
    return { number, path, flags, offset, size: fs.fstatSync(number).size };
  });
  for (const number of numbers) replace(number, "/dev/null", O_RDONLY);
  folder = process.cwd();
};

// Opens `path` as the descriptor `number`. node has no `dup2`, but the lowest free number is given.
function replace(number, path, flags) {
  const lower = [];
  fs.closeSync(number);
  try {
    for (let opened; (opened = fs.openSync(path, flags)) !== number; ) {
      lower.push(opened);
      if (opened > number) throw new Error("the number has been taken");
    }
  } finally {
    lower.forEach((opened) => fs.closeSync(opened));
  }
}

// Opens the session's own files in place of the replay's. Returns their numbers, and names the others.
exports.reopen = () => {
  const reopened = new Set();
  const lost = [];
  try {
    process.chdir(folder);
  } catch {
    process.chdir("/workspace");
    lost.push("working-directory");
  }
  for (const { number, path, flags, offset, size } of released.splice(0)) {
    reopened.add(number);
    try {
      const realSize = fs.statSync(path).size;
      const skips = flags & O_APPEND && flags & O_WRONLY ? 0 : offset === size && flags & (O_WRONLY | O_RDWR) ? realSize : offset;
      // node cannot seek, so it reads its way there.
      const access = flags & O_WRONLY && skips > 0 ? O_RDWR : flags & (O_WRONLY | O_RDWR);
      replace(number, path, access | (flags & O_APPEND));
      const room = Buffer.alloc(Math.min(skips, 1 << 20));
      for (let [left, count] = [skips, 1]; left > 0 && count > 0; left -= count) {
        count = fs.readSync(number, room, 0, Math.min(left, room.length), null);
      }
    } catch {
      lost.push(`descriptor-${number}`);
    }
  }
  return { reopened, lost };
};
