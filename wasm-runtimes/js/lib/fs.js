// The common parts of `node:fs`. Each is written once, and then given node's three forms.
const { Buffer } = require("./buffer.js");
const { climb, need, hasOnly, partial } = require("./climb.js");
const { bytesOf, encodingOf, isBytes } = require("./encodings.js");
const { later, needNoTimers } = require("./loop.js");
const { needFree, claim } = require("./pending.js");
const { process } = require("./process.js");
const { writeAll } = require("./streams.js");
const { fileURLToPath, URL } = require("./url.js");

// Linux's numbers, and libuv's words.
const ERRORS = {
  ENOENT: [2, "no such file or directory"],
  EBADF: [9, "bad file descriptor"],
  EACCES: [13, "permission denied"],
  EBUSY: [16, "resource busy or locked"],
  EEXIST: [17, "file already exists"],
  ENOTDIR: [20, "not a directory"],
  EISDIR: [21, "illegal operation on a directory"],
  EINVAL: [22, "invalid argument"],
  ENOSPC: [28, "no space left on device"],
  EROFS: [30, "read-only file system"],
  ENAMETOOLONG: [36, "name too long"],
  ENOTEMPTY: [39, "directory not empty"],
};
// As c/files.c takes them.
const FLAGS = { __proto__: null, r: "r", w: "wct", wx: "wctx", a: "wca", ax: "wcax" };

// Shorter paths than this are within Linux's limit, in UTF-8 and after the working folder.
const MAX_PATH = 1300;

const hasFailed = (result) => typeof result === "number" && result < 0;

function checked(result, syscall, path, dest) {
  if (!hasFailed(result)) return result;
  const code = host.errorName(result) ?? climb(`this failure of ${syscall}`);
  const [number, words] = ERRORS[code];
  const names = (path === undefined ? "" : ` '${path}'`) + (dest === undefined ? "" : ` -> '${dest}'`);
  const error = Object.assign(new Error(`${code}: ${words}, ${syscall}${names}`), { errno: -number, code, syscall });
  throw Object.assign(error, path !== undefined && { path }, dest !== undefined && { dest });
}

function nameOf(path) {
  const name = typeof path === "string" ? path : path instanceof URL && fileURLToPath(path);
  need(typeof name === "string" && name.length < MAX_PATH && !name.includes("\0") && name.isWellFormed(), "this path");
  return name;
}

// A job may replace `process.cwd`, which moves no file.
const { cwd } = process;
const whole = (name) => (name === "" || name[0] === "/" ? name : `${cwd()}/${name}`);
const kindOf = (name, how = host.stat) => how(whole(name))[0];
const call = (syscall, act, path, more) => checked(act(whole(nameOf(path)), more), syscall, nameOf(path));

function optionsOf(options, ...keys) {
  const all = typeof options === "string" ? { encoding: options } : (options ?? {});
  need(hasOnly(all, ...keys), "this option of node:fs");
  return all;
}

const open = (path, flag) => call("open", host.open, path, FLAGS[flag] ?? climb("this flag of node:fs"));

function withFile(path, flag, use) {
  if (Number.isInteger(path) && path >= 0) return use(path);
  const fd = open(path, flag);
  try {
    return use(fd);
  } finally {
    host.close(fd);
  }
}

function readAll(fd) {
  const pieces = [];
  for (let size = 4096; ; size = Math.min(4 * size, 1 << 20)) {
    const room = new Uint8Array(size);
    const count = checked(host.read(fd, room), "read");
    if (count === 0) return Buffer.concat(pieces);
    pieces.push(room.subarray(0, count));
  }
}

const writing = (usualFlag) => (path, data, options) => {
  const { encoding, flag = usualFlag } = optionsOf(options, "encoding", "flag");
  const bytes = bytesOf(data, encoding);
  withFile(path, flag, (fd) => checked(writeAll(fd, bytes), "write"));
};

const kindTests = (kind) => ({
  isFile: () => kind === "file",
  isDirectory: () => kind === "folder",
  isSymbolicLink: () => kind === "link",
});

const describing = (syscall) => (path, options) => {
  optionsOf(options);
  const [kind, bits, size] = call(syscall, host[syscall], path);
  need(kind !== "other", "a device's attributes");
  return partial("Stats", { ...kindTests(kind), ...(kind === "file" && { size, mode: 0o100000 | bits }) });
};

function list(path) {
  const names = call("scandir", host.list, path);
  // libuv sorts by bytes, which is this order unless a name has a surrogate.
  need(!/[\ud800-\udfff\ufffd]/.test(names.join("")), "listing these names");
  return names.sort();
}

// Gives the first folder that it made.
function makeFolders(name) {
  need(!/(^|\/)\.\.(\/|$)|\/\.?(\/|$)/.test(name), "making this folder");
  if (kindOf(name) === "folder") return undefined;
  const first = name.lastIndexOf("/") > 0 ? makeFolders(name.slice(0, name.lastIndexOf("/"))) : undefined;
  need(!hasFailed(host.mkdir(whole(name))), "this failure of mkdir");
  return first ?? name;
}

function removeAll(name) {
  const isFolder = kindOf(name, host.lstat) === "folder";
  const inside = isFolder ? host.list(whole(name)) : [];
  if (!hasFailed(inside)) inside.forEach((entry) => removeAll(`${name}/${entry}`));
  need(!hasFailed((isFolder ? host.rmdir : host.unlink)(whole(name))), "this failure of rm");
}

const operations = {
  readFile(path, options) {
    const { encoding, flag = "r" } = optionsOf(options, "encoding", "flag");
    const { toText } = encodingOf(encoding ?? undefined);
    const bytes = withFile(path, flag, readAll);
    return encoding ? toText(bytes) : bytes;
  },
  writeFile: writing("w"),
  appendFile: writing("a"),
  stat: describing("stat"),
  lstat: describing("lstat"),
  access(path, mode = 0) {
    need(mode === 0, "this mode of access");
    call("access", host.stat, path);
  },
  readdir(path, options) {
    if (!optionsOf(options, "withFileTypes").withFileTypes) return list(path);
    const parentPath = nameOf(path);
    return list(path).map((name) => {
      const tests = kindTests(kindOf(`${parentPath}/${name}`, host.lstat));
      return partial("Dirent", { name, parentPath, path: parentPath, ...tests });
    });
  },
  mkdir(path, options) {
    if (optionsOf(options, "recursive").recursive) return makeFolders(nameOf(path));
    call("mkdir", host.mkdir, path);
  },
  rmdir(path, options) {
    optionsOf(options);
    need(!/^\/+$/.test(nameOf(path)), "removing this path");
    call("rmdir", host.rmdir, path);
  },
  unlink: (path) => void call("unlink", host.unlink, path),
  rm(path, options) {
    const [{ recursive, force }, name] = [optionsOf(options, "recursive", "force"), nameOf(path)];
    const found = host.lstat(whole(name));
    if (force && host.errorName(found) === "ENOENT") return;
    need(!hasFailed(found) && (recursive || found[0] !== "folder"), "this failure of rm");
    need(!/(^|\/)\.{0,2}$/.test(name), "removing this path");
    removeAll(name);
  },
  rename(from, to) {
    need(nameOf(to) !== "", "this path");
    checked(host.rename(whole(nameOf(from)), whole(nameOf(to))), "rename", nameOf(from), nameOf(to));
  },
  copyFile(from, to, mode = 0) {
    const [kind, bits] = [host.stat(whole(nameOf(from)))].flat();
    const isNew = hasFailed(host.lstat(whole(nameOf(to))));
    need(mode === 0 && kind === "file" && isNew, "this copyFile");
    try {
      operations.writeFile(to, operations.readFile(from));
      call("chmod", host.chmod, to, bits);
    } catch {
      climb("this failure of copyFile");
    }
  },
};

const CHANGES = ["writeFile", "appendFile", "mkdir", "rmdir", "unlink", "rm", "rename", "copyFile"];
// The bytes that node reads in one step.
const PIECE = 512 << 10;

// The steps that node takes for a call that succeeds, if they are more than one.
const STEPS = {
  readFile: (result) => 3 + Math.max(1, Math.ceil(result.length / PIECE)),
  writeFile: () => 3,
  appendFile: () => 3,
  rm: () => 3,
};

// The paths that a call reads, and those that it changes. It climbs if another is busy with them.
function freePathsOf(name, args) {
  const given = args.slice(0, name === "rename" || name === "copyFile" ? 2 : 1);
  const paths = given.filter((path) => typeof path !== "number").map((path) => whole(nameOf(path)));
  const read = paths.splice(0, name === "copyFile" || !CHANGES.includes(name) ? 1 : 0);
  needFree(read, false);
  needFree(paths, true);
  return [read, paths];
}

function start(name, args, succeed, fail) {
  // No call can see a folder half made.
  const [read, changed] = name === "mkdir" ? [[], []] : freePathsOf(name, args);
  const claims = [claim(read, false), claim(changed, true)];
  const end = (tell, outcome) => (claims.forEach((release) => release()), tell(outcome));
  later(() => {
    if (args[0] === 0 || args[0] === "/dev/stdin") needNoTimers("stdin");
    let result;
    try {
      result = operations[name](...args);
    } catch (error) {
      return end(fail, error);
    }
    const more = (STEPS[name]?.(result) ?? 1) - 1;
    return more > 0 ? later(() => end(succeed, result), more) : end(succeed, result);
  });
}

const promises = {};
const fs = {
  promises,
  constants: partial("fs.constants", { F_OK: 0, R_OK: 4, W_OK: 2, X_OK: 1 }),
  existsSync(path) {
    freePathsOf("stat", [path]);
    return !hasFailed(host.stat(whole(nameOf(path))));
  },
  openSync(path, flag = "r", mode = undefined) {
    need(mode === undefined, "a file's mode");
    freePathsOf(flag === "r" ? "readFile" : "writeFile", [path]);
    return open(path, flag);
  },
  closeSync: (fd) => need(Number.isInteger(fd) && fd > 2 && host.close(fd) === 0, "this closeSync"),
  writeSync(fd, data, ...more) {
    need(Number.isInteger(fd) && fd >= 0 && more.length === 0, "this writeSync");
    return checked(writeAll(fd, bytesOf(data)), "write");
  },
  readSync(fd, bytes, start = 0, length = bytes.length - start, position = null) {
    const isInside = isBytes(bytes) && start >= 0 && length > 0 && start + length <= bytes.length;
    need(Number.isInteger(fd) && fd >= 0 && isInside && position === null, "this readSync");
    return checked(host.read(fd, bytes.subarray(start, start + length)), "read");
  },
};

for (const [name, operation] of Object.entries(operations)) {
  fs[`${name}Sync`] = (...args) => (freePathsOf(name, args), operation(...args));
  promises[name] = async (...args) => {
    need(typeof args[0] !== "number", "this path");
    return new Promise((resolve, reject) => start(name, args, resolve, reject));
  };
  fs[name] = (...args) => {
    const callback = args.pop();
    need(typeof callback === "function", `this fs.${name}`);
    start(name, args, (result) => (result === undefined ? callback(null) : callback(null, result)), callback);
  };
}
promises.constants = fs.constants;

module.exports = { fs, kindOf, readFile: operations.readFile };
