const text = JSON.stringify({ when: new Date(0), list: [1, undefined, NaN, () => 1], text: "a\u2028\ud800\n", 2: -0 }, null, 2);
console.log(text, JSON.parse(text, (key, value) => (key === "when" ? new Date(value) : value)));
for (const bad of ["{a: 1}", "[1,]", "01", "'a'", "1.", "\"\t\"", ".5", "+1", "0x1", "\"\\x41\"", "1 // c", "NaN", "-", "\"\\'\"", "\v1", ""]) {
  try {
    console.log(JSON.parse(bad));
  } catch (error) {
    console.log(error.name, error instanceof SyntaxError);
  }
}
