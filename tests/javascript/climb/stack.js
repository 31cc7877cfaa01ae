console.log(new Error("here").stack.split("\n", 2));
