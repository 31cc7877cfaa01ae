let text = "";
process.stdin.setEncoding("utf8");
process.stdin.on("data", (piece) => (text += piece)).on("end", () => console.log(text.toUpperCase()));
