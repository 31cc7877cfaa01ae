try {
  JSON.parse("{bad");
} catch (error) {
  console.log("caught:", error.message);
}
