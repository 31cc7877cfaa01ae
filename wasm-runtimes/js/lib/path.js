// `node:path`, for POSIX.
const { need } = require("./climb.js");
const { process } = require("./process.js");

function check(...paths) {
  need(paths.every((path) => typeof path === "string"), "a path that is not a string");
}

function simplify(path) {
  const names = [];
  for (const name of path.split("/")) {
    if (name === ".." && names.length > 0 && names.at(-1) !== "..") names.pop();
    else if (name === ".." ? path[0] !== "/" : name !== "" && name !== ".") names.push(name);
  }
  return names;
}

function normalize(path) {
  check(path);
  const [root, body] = [path[0] === "/" ? "/" : "", simplify(path).join("/")];
  return body || !root ? root + (body || ".") + (path.endsWith("/") ? "/" : "") : root;
}

function resolve(...paths) {
  check(...paths);
  const start = paths.findLastIndex((path) => path[0] === "/");
  return `/${simplify((start < 0 ? [process.cwd(), ...paths] : paths.slice(start)).join("/")).join("/")}`;
}

function relative(from, to) {
  const [here, there] = [simplify(resolve(from)), simplify(resolve(to))];
  let shared = 0;
  while (shared < here.length && here[shared] === there[shared]) shared++;
  return [...here.slice(shared).fill(".."), ...there.slice(shared)].join("/");
}

// What is before the last name's slash, if there is one, and that name.
function split(path) {
  check(path);
  const trimmed = path.replace(/\/+$/, "");
  const slash = trimmed.lastIndexOf("/");
  return [slash < 0 ? undefined : trimmed.slice(0, slash), trimmed.slice(slash + 1)];
}

function dirname(path) {
  const [folder] = split(path);
  return folder === "/" ? "//" : folder || (path[0] === "/" ? "/" : ".");
}

function basename(path, suffix = "") {
  const [, name] = split(path);
  check(suffix);
  need(!suffix || (!`${path}/`.includes("//") && !suffix.includes("/") && !suffix.endsWith(name)), "this basename");
  return suffix && name.endsWith(suffix) ? name.slice(0, -suffix.length) : name;
}

function extname(path) {
  const [, name] = split(path);
  return name.lastIndexOf(".") > 0 && name !== ".." ? name.slice(name.lastIndexOf(".")) : "";
}

function parse(path) {
  const [[folder, base], ext, root] = [split(path), extname(path), path[0] === "/" ? "/" : ""];
  need(folder !== "" || !base.startsWith(".."), "this path.parse");
  return { root, dir: folder || root, base, ext, name: base.slice(0, base.length - ext.length) };
}

function format(parts) {
  need(host.classOf(parts) === "Object", "this path.format");
  const { root, dir, name, ext } = parts;
  const base = parts.base || `${name || ""}${ext && ext[0] !== "." ? "." : ""}${ext || ""}`;
  return !dir || dir === root ? `${root || ""}${base}` : `${dir}/${base}`;
}

const join = (...paths) => (check(...paths), normalize(paths.filter(Boolean).join("/")));
const isAbsolute = (path) => (check(path), path[0] === "/");

module.exports = { resolve, normalize, isAbsolute, join, relative, dirname, basename, extname };
Object.assign(module.exports, { format, parse, sep: "/", delimiter: ":", posix: module.exports });
