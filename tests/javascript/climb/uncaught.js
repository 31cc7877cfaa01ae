console.log("before");
process.on("uncaughtException", (error) => console.log(error.message));
const user = undefined;
console.log(user.name);
