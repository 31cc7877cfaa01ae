setTimeout(() => console.log("never"), 1);
process.stdout.write("no newline");
process.stderr.write(Buffer.from("usage\n"));
try {
  process.exit(process.argv.length);
} finally {
  console.log("never");
}
