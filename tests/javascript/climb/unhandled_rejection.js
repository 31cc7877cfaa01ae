process.on("unhandledRejection", (why) => console.log("nobody caught", why));
Promise.reject("this");
