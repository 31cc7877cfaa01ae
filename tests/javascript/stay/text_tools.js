const slug = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replace(/\W+/g, "-");
const caesar = (text, by) => text.replace(/[a-z]/g, (it) => String.fromCharCode(((it.charCodeAt() - 97 + by) % 26) + 97));
const tag = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));
console.log(slug("Crème Brûlée 2"), caesar("hello", 13), tag`q=${"a&b é"}\n`, "straße".toUpperCase(), [..."a😀"].reverse(), "😀".length);
