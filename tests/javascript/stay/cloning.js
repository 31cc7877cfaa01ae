const { isDeepStrictEqual } = require("node:util");

const original = { when: new Date(5), tags: new Set([{ a: 1 }]), by: new Map([[1, [, 2]]]), bytes: Uint8Array.of(1), pattern: /a/g };
const copy = structuredClone(original);
console.log(isDeepStrictEqual(copy, original), copy.tags.add(2), isDeepStrictEqual(copy, original), isDeepStrictEqual([0], [-0]));
original.self = original;
console.log(structuredClone(original));
