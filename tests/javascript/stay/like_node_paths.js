const path = require("path");

const paths = ["", ".", "..", "/", "//", "//a", "a", "a/", "/a/b.c.d", "./a/../..", "/../a/", ".a", "a.", "../.b.c/", "a//b", "...", "a/.."];
for (const one of paths) {
  console.log(JSON.stringify([path.normalize(one), path.dirname(one), path.basename(one), path.extname(one), path.parse(one), path.format(path.parse(one))]));
  console.log(paths.map((other) => [path.join(one, other), path.resolve(one, other), path.relative(one, other)].join(" ")).join("|"));
}
console.log(path.basename("a/b.txt", ".txt"), path.format({ name: "a", ext: "b" }));
