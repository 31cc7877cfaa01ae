async function* rows() {
  try {
    yield 1;
  } finally {
    await new Promise((resolve) => setTimeout(resolve, 1));
    console.log("closed");
  }
}
try {
  for await (const row of rows()) throw row;
} catch (row) {
  console.log("caught", row);
}
