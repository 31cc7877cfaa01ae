// How `inspect` puts the entries of an object on lines.
const { climb } = require("./climb.js");

const WIDE = /[\p{Emoji_Presentation}\u3041-\u3096\u30a0-\u30ff\u4e00-\u9fff\uac00-\ud7a3\uff01-\uff60]/u;
const NARROW = /[ -\u02ff\u0370-\u0482\u1e00-\u1eff\u2010-\u2027\u2030-\u205e\u20a0-\u20bf\u2190-\u22ff\u2500-\u25fc\u2713\u2717]/;

// The columns that text takes on a terminal.
function widthOf(text) {
  if (!/[^ -~]/.test(text)) return text.length;
  let width = 0;
  for (const character of text.normalize()) {
    if (/[\0-\x1a\x7f-\x9a]/.test(character)) continue;
    if (/[\x9b-\x9f\p{Emoji_Modifier}]/u.test(character)) climb("measuring this text");
    width += WIDE.test(character) ? 2 : NARROW.test(character) ? 1 : climb("measuring this text");
  }
  return width;
}

// Puts many short items of an array into aligned columns.
function inColumns(context, entries, hasMore, array) {
  const count = entries.length - (hasMore ? 1 : 0);
  const widths = entries.slice(0, count).map(widthOf);
  const total = widths.reduce((sum, width) => sum + width + 2, 0);
  const widest = widths.reduce((most, width) => Math.max(most, width), 0) + 2;
  const isEven = total / widest > 5 || widest <= 8;
  if (widest * 3 + context.indent >= context.breakLength || !isEven) return entries;
  const biased = Math.max(widest - 3 - Math.sqrt(widest - total / entries.length), 1);
  const columns = Math.min(
    Math.round(Math.sqrt(2.5 * biased * count) / biased),
    Math.floor((context.breakLength - context.indent) / widest),
    context.compact * 4,
    15,
  );
  if (columns <= 1) return entries;
  const sizes = new Array(columns).fill(0);
  widths.forEach((width, at) => (sizes[at % columns] = Math.max(sizes[at % columns], width)));
  const areNumbers = entries.every((_, at) => ["number", "bigint"].includes(typeof array[at]));
  const rows = [];
  for (let start = 0; start < count; start += columns) {
    const row = entries.slice(start, Math.min(start + columns, count));
    const cells = row.map((entry, at) => {
      const padding = " ".repeat(sizes[at] - widths[start + at]);
      if (at === row.length - 1) return areNumbers ? padding + entry : entry;
      return areNumbers ? `${padding}${entry}, ` : `${entry}, ${padding}`;
    });
    rows.push(cells.join(""));
  }
  return hasMore ? [...rows, entries[count]] : rows;
}

// `shape` has what goes before the brackets, the brackets, and an array's own value.
function arrange(context, entries, { base, open, close, array }, level) {
  const start = base ? `${base} ${open}` : open;
  let lines = entries;
  if (context.compact) {
    if (array && entries.length > 6) {
      lines = inColumns(context, entries, context.maxArrayLength < entries.length, array);
    }
    if (context.lastLevel - level < context.compact && lines.length === entries.length) {
      const around = 2 * entries.length + context.indent + open.length + base.length + 10;
      const length = entries.reduce((sum, entry) => sum + entry.length, around);
      const line = length <= context.breakLength && `${start} ${entries.join(", ")} ${close}`;
      if (line && !line.includes("\n")) return line;
    }
  }
  const newline = `\n${" ".repeat(context.indent)}`;
  return `${start}${newline}  ${lines.join(`,${newline}  `)}${newline}${close}`;
}

module.exports = { widthOf, arrange };
