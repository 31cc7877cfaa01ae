console.log(process.stdout.write.length, `${require("fs").existsSync}`.length > 0);
