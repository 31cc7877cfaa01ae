// TimSort, asking a comparator what V8 would ask it and in the same order. One that is random or
// inconsistent, as many are, then gives the same result.

const GALLOP = 7;

// How many of the `size` items from `base` on are before some key, searching outwards from `hint`.
function gallop(isBefore, items, base, size, hint) {
  let [near, far] = [0, 1];
  const goesUp = isBefore(items[base + hint]);
  const most = goesUp ? size - hint : hint + 1;
  while (far < most && isBefore(items[base + hint + (goesUp ? far : -far)]) === goesUp) {
    [near, far] = [far, 2 * far + 1];
  }
  if (far > most) far = most;
  let [low, high] = goesUp ? [hint + near + 1, hint + far] : [hint - far + 1, hint - near];
  while (low < high) {
    const middle = low + ((high - low) >> 1);
    if (isBefore(items[base + middle])) low = middle + 1;
    else high = middle;
  }
  return high;
}

function timSort(items, compare) {
  const below = (key) => (item) => +compare(item, key) < 0;
  const notAbove = (key) => (item) => !(+compare(key, item) < 0);
  const runs = [];
  let patience = GALLOP;

  // Merges two runs through a copy of the shorter: upwards if `step` is 1, else downwards.
  function merge(start, middle, end, step) {
    const isUp = step > 0;
    const copy = isUp ? items.slice(start, middle) : items.slice(middle, end);
    let [copied, kept] = [copy.length, end - start - copy.length];
    let [fromCopy, fromKept, to] = isUp ? [0, middle, start] : [copied - 1, middle - 1, end - 1];
    const takeCopied = (count) => {
      for (copied -= count; count-- > 0; to += step, fromCopy += step) items[to] = copy[fromCopy];
    };
    const takeKept = (count) => {
      for (kept -= count; count-- > 0; to += step, fromKept += step) items[to] = items[fromKept];
    };
    const isOver = () => kept === 0 || copied <= 1;
    const leapCopied = () => {
      const key = items[fromKept];
      const count = isUp
        ? gallop(notAbove(key), copy, fromCopy, copied, 0)
        : copied - gallop(below(key), copy, 0, copied, copied - 1);
      takeCopied(count);
      if (!isOver()) takeKept(1);
      return count;
    };
    const leapKept = () => {
      const key = copy[fromCopy];
      const count = isUp
        ? gallop(below(key), items, fromKept, kept, 0)
        : kept - gallop(notAbove(key), items, start, kept, kept - 1);
      takeKept(count);
      if (!isOver()) takeCopied(1);
      return count;
    };
    const [first, second] = isUp ? [leapCopied, leapKept] : [leapKept, leapCopied];
    for (takeKept(1); !isOver(); ) {
      for (let wins = 0; kept > 0 && copied > 1 && wins < patience && -wins < patience; to += step) {
        const ours = copy[fromCopy];
        const theirs = items[fromKept];
        if (+(isUp ? compare(theirs, ours) : compare(ours, theirs)) < 0) {
          items[to] = theirs;
          (fromKept += step), kept--, (wins = wins > 0 ? wins + 1 : 1);
        } else {
          items[to] = ours;
          (fromCopy += step), copied--, (wins = wins < 0 ? wins - 1 : -1);
        }
      }
      if (isOver()) break;
      patience++;
      for (let longest = GALLOP; longest >= GALLOP && !isOver(); ) {
        if (patience > 1) patience--;
        longest = first();
        if (!isOver()) longest = Math.max(longest, second());
      }
      if (!isOver()) patience++;
    }
    takeKept(kept);
    takeCopied(copied);
  }

  function mergeAt(index) {
    const [[base, size], [middle, rest]] = runs.slice(index);
    runs.splice(index, 2, [base, size + rest]);
    const start = base + gallop(notAbove(items[middle]), items, base, size, 0);
    if (start === middle) return;
    const count = gallop(below(items[middle - 1]), items, middle, rest, rest - 1);
    if (count > 0) merge(start, middle, middle + count, middle - start <= count ? 1 : -1);
  }

  // Finds the run at `start`, makes it reach `least`, and gives its end.
  function makeRun(start, least) {
    let end = start + 1;
    if (end === items.length) return end;
    const falls = +compare(items[end], items[start]) < 0;
    for (end++; end < items.length && +compare(items[end], items[end - 1]) < 0 === falls; ) end++;
    for (let low = start, high = end - 1; falls && low < high; low++, high--) {
      const item = items[low];
      items[low] = items[high];
      items[high] = item;
    }
    for (; end < least; end++) {
      const item = items[end];
      let low = start;
      for (let high = end; low < high; ) {
        const middle = (low + high) >> 1;
        if (+compare(item, items[middle]) < 0) high = middle;
        else low = middle + 1;
      }
      items.copyWithin(low + 1, low, end);
      items[low] = item;
    }
    return end;
  }

  let [shortest, odd] = [items.length, 0];
  for (; shortest >= 64; shortest >>= 1) odd |= shortest & 1;
  const size = (index) => runs[index]?.[1] ?? Infinity;
  const holds = (index) => size(index - 2) > size(index - 1) + size(index) || index < 2;
  for (let start = 0; start < items.length; ) {
    const end = makeRun(start, Math.min(start + shortest + odd, items.length));
    runs.push([start, end - start]);
    start = end;
    for (let at; (at = runs.length - 2) >= 0; ) {
      if (!holds(at + 1) || !holds(at)) mergeAt(size(at - 1) < size(at + 1) ? at - 1 : at);
      else if (size(at) <= size(at + 1)) mergeAt(at);
      else break;
    }
  }
  for (let at; (at = runs.length - 2) >= 0; ) mergeAt(size(at - 1) < size(at + 1) ? at - 1 : at);
}

// Undefined values go last, and holes after them.
exports.sortWith = (array, compare) => {
  const [items, length] = [[], array.length];
  let present = 0;
  for (let index = 0; index < length; index++) {
    const item = array[index];
    if (item !== undefined) items.push(item);
    if (item !== undefined || index in array) present++;
  }
  timSort(items, compare);
  for (let index = 0; index < present; index++) array[index] = items[index];
  for (let index = present; index < length; index++) delete array[index];
  return array;
};

// V8 sorts a typed array by plain merging instead.
function mergeSort(items, compare) {
  if (items.length < 2) return items;
  const left = mergeSort(items.slice(0, items.length >> 1), compare);
  const right = mergeSort(items.slice(items.length >> 1), compare);
  for (let to = 0, fromLeft = 0, fromRight = 0; to < items.length; to++) {
    const takesRight =
      fromLeft === left.length || (fromRight < right.length && +compare(left[fromLeft], right[fromRight]) > 0);
    items[to] = takesRight ? right[fromRight++] : left[fromLeft++];
  }
  return items;
}

exports.sortTypedWith = (array, compare) => {
  array.set(mergeSort(Array.from(array), compare));
  return array;
};
