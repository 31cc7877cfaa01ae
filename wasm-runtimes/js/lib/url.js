// `URL` for web and file addresses with plain hosts, and `URLSearchParams`.
const { climb, need, foreign, define } = require("./climb.js");
const { toUtf8, fromUtf8 } = require("./encodings.js");
const { inspect } = require("./inspect.js");

const PORTS = { __proto__: null, "http:": "80", "https:": "443", "ws:": "80", "wss:": "443", "ftp:": "21", "file:": "" };
const PARTS = /^([a-z][a-z\d+.-]*:)?(?:\/\/([^/?#]*))?([^?#]*)(\?[^#]*)?(#.*)?$/is;
const AUTHORITY = /^(?:([\w.~%-]*)(?::([\w.~%-]*))?@)?([\w.-]*)(?::(\d{0,5}))?$/;
const OCTET = "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)";
const IPV4 = new RegExp(`^(${OCTET}\\.){3}${OCTET}$`);
const UNSAFE = {
  pathname: /[^!-~]|["#<>?`{}]/gu,
  search: /[^!-~]|["#<>']/gu,
  hash: /[^!-~]|["<>`]/gu,
  form: /[^\w*. -]/gu,
};

const percent = (byte) => `%${byte.toString(16).toUpperCase().padStart(2, "0")}`;
const encode = (text, part) => text.replace(UNSAFE[part], (it) => Array.from(toUtf8(it), percent).join(""));
const encodeForm = (text) => encode(text, "form").replaceAll(" ", "+");
const decodeForm = (text) =>
  text.replaceAll("+", " ").replace(/(%[\da-f]{2})+/gi, (run) => {
    return fromUtf8(Uint8Array.from(run.split("%").slice(1), (digits) => parseInt(digits, 16)));
  });
const textOf = (value) => `${value}`.toWellFormed();

function parseForm(text) {
  return text.split("&").filter(Boolean).map((pair) => {
    const [name, ...value] = pair.split("=");
    return [decodeForm(name), decodeForm(value.join("="))];
  });
}

// Ties a URL's parameters to it, and gives what reads its query again.
let tie;

class URLSearchParams {
  #pairs = [];
  #changed;

  static {
    tie = (params, changed) => {
      params.#changed = changed;
      return (query) => (params.#pairs = parseForm(query.slice(1)));
    };
  }
  constructor(init = "") {
    need(init !== null, "these URLSearchParams");
    if (Object(init) !== init) {
      this.#pairs = parseForm(textOf(init).replace(/^\?/, ""));
      return;
    }
    const pairs = Symbol.iterator in init ? [...init] : Object.entries(init);
    need(pairs.every((pair) => Array.isArray(pair) && pair.length === 2), "these URLSearchParams");
    this.#pairs = pairs.map((pair) => pair.map(textOf));
  }
  #keep(pairs) {
    this.#pairs = pairs;
    this.#changed?.(this.toString());
  }
  #matching(args) {
    need(args.length > 0, "a missing name");
    const [name, value] = [textOf(args[0]), args[1] === undefined ? undefined : textOf(args[1])];
    return this.#pairs.filter((pair) => pair[0] === name && (value ?? pair[1]) === pair[1]);
  }
  get size() {
    return this.#pairs.length;
  }
  append(...args) {
    need(args.length >= 2, "a missing value");
    this.#keep([...this.#pairs, args.slice(0, 2).map(textOf)]);
  }
  delete(...args) {
    const gone = this.#matching(args);
    this.#keep(this.#pairs.filter((pair) => !gone.includes(pair)));
  }
  get(...args) {
    return this.getAll(...args)[0] ?? null;
  }
  getAll(...args) {
    return this.#matching(args.slice(0, 1)).map((pair) => pair[1]);
  }
  has(...args) {
    return this.#matching(args).length > 0;
  }
  set(...args) {
    const [first, ...gone] = this.#matching(args.slice(0, 1));
    if (!first || args.length < 2) return this.append(...args);
    first[1] = textOf(args[1]);
    this.#keep(this.#pairs.filter((pair) => !gone.includes(pair)));
  }
  sort() {
    this.#keep(this.#pairs.toSorted(([a], [b]) => (a < b ? -1 : +(a > b))));
  }
  #walk(pick) {
    const walk = function* (params) {
      for (let at = 0; at < params.#pairs.length; at++) yield pick(params.#pairs[at]);
    };
    const iterator = walk(this);
    foreign.add(iterator);
    return iterator;
  }
  entries() {
    return this.#walk((pair) => [...pair]);
  }
  keys() {
    return this.#walk((pair) => pair[0]);
  }
  values() {
    return this.#walk((pair) => pair[1]);
  }
  forEach(callback, self = undefined) {
    for (const [name, value] of this) callback.call(self, value, name, this);
  }
  toString() {
    return this.#pairs.map((pair) => pair.map(encodeForm).join("=")).join("&");
  }
  [Symbol.iterator]() {
    return this.entries();
  }
  [inspect.custom](depth) {
    const pairs = this.#pairs.map((pair) => pair.map((text) => inspect(text)).join(" => "));
    need(depth >= 0 && pairs.join(", ").length < 60, "showing these URLSearchParams");
    return `${this.constructor.name} {${pairs.length > 0 ? ` ${pairs.join(", ")} ` : ""}}`;
  }
}

function cleanPath(path) {
  need(!/[\\^|]|%2e|^\/?[a-z]:/i.test(path), "this URL");
  const [names, given] = [[], path.replace(/^\//, "").split("/")];
  given.forEach((name, at) => {
    if (name === "..") names.pop();
    if (name !== "." && name !== "..") names.push(encode(name, "pathname"));
    else if (at === given.length - 1) names.push("");
  });
  return `/${names.join("/")}`;
}

function parseAuthority(authority, protocol) {
  const [, username = "", password = "", name, digits] = AUTHORITY.exec(authority) ?? climb("this URL");
  const hostname = name.toLowerCase();
  const isPlain = IPV4.test(hostname) || !/xn--|(^|\.)(\d+|0x[\da-f]*)\.?$/.test(hostname);
  const isWhole = protocol === "file:" ? authority === "" : hostname !== "";
  need(isPlain && isWhole && !(digits > 65535), "this URL");
  const port = digits ? `${+digits}` : "";
  return { username, password, hostname, port: port === PORTS[protocol] ? "" : port };
}

// Gives undefined for what is plainly no URL.
function parse(text, base) {
  need(!/[\0-\x1f]|^ | $/.test(text), "this URL");
  const [, scheme, authority, path, query = "", fragment = ""] = PARTS.exec(text);
  if (!scheme && !base) return undefined;
  const protocol = scheme?.toLowerCase() ?? base.protocol;
  need(protocol in PORTS && (!scheme || authority !== undefined), "this URL");
  const ends = { protocol, search: encode(query, "search"), hash: encode(fragment, "hash") };
  if (authority !== undefined) return { ...parseAuthority(authority, protocol), pathname: cleanPath(path), ...ends };
  if (path === "") return { ...base, ...ends, search: query ? ends.search : base.search };
  const folder = path[0] === "/" ? "" : base.pathname.replace(/[^/]*$/, "");
  return { ...base, ...ends, pathname: cleanPath(folder + path) };
}

const parseWith = (input, base) =>
  parse(textOf(input), base === undefined ? base : (parse(textOf(base)) ?? climb("this URL")));
const SHOWN = "href origin protocol username password host hostname port pathname search searchParams hash";

class URL {
  #parts;
  #params = new URLSearchParams();
  #readQuery = tie(this.#params, (query) => (this.#parts.search = query && `?${query}`));

  constructor(input, base = undefined) {
    need(input !== undefined, "this URL");
    this.#parts = parseWith(input, base);
    if (!this.#parts) {
      throw Object.assign(new TypeError("Invalid URL"), { code: "ERR_INVALID_URL", input: `${input}` });
    }
    this.#readQuery(this.#parts.search);
  }
  static canParse(input, base = undefined) {
    need(input !== undefined, "this URL");
    return parseWith(input, base) !== undefined;
  }
  static {
    const readers = {
      href({ protocol, username, password, pathname, search, hash }) {
        const user = password ? `${username}:${password}@` : username && `${username}@`;
        return `${protocol}//${user}${this.host}${pathname}${search}${hash}`;
      },
      origin({ protocol }) {
        return protocol === "file:" ? "null" : `${protocol}//${this.host}`;
      },
      host: ({ hostname, port }) => (port ? `${hostname}:${port}` : hostname),
      search: ({ search }) => (search === "?" ? "" : search),
      hash: ({ hash }) => (hash === "#" ? "" : hash),
      searchParams() {
        return this.#params;
      },
    };
    const marked = (mark, part) => (text) => text && mark + encode(text.slice(+(text[0] === mark)), part);
    const writers = { pathname: cleanPath, search: marked("?", "search"), hash: marked("#", "hash") };
    for (const key of SHOWN.split(" ")) {
      Object.defineProperty(this.prototype, key, {
        configurable: true,
        get() {
          return readers[key] ? readers[key].call(this, this.#parts) : this.#parts[key];
        },
        set(value) {
          const text = textOf(value);
          need(key in writers && !/[\0-\x1f]/.test(text), `setting a URL's ${key}`);
          this.#parts[key] = writers[key](text);
          this.#readQuery(this.#parts.search);
        },
      });
    }
  }
  toString() {
    return this.href;
  }
  toJSON() {
    return this.href;
  }
  [inspect.custom](depth) {
    need(depth >= 1, "showing this URL");
    const fields = Object.fromEntries(SHOWN.split(" ").map((key) => [key, this[key]]));
    return `${this.constructor.name} ${inspect(fields)}`;
  }
}

for (const { name, prototype } of [URL, URLSearchParams]) {
  foreign.add(prototype);
  define(prototype, { [Symbol.toStringTag]: name });
}

function fileURLToPath(url) {
  const { protocol, pathname } = parse(`${url}`) ?? {};
  need(protocol === "file:" && !pathname.includes("%"), "this file URL");
  return pathname;
}

module.exports = { URL, URLSearchParams, fileURLToPath };
