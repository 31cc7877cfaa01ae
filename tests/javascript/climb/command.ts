const { execSync } = require("node:child_process") as typeof import("node:child_process");

if (require.main === module) console.log(execSync("echo hi", { encoding: "utf8" }) as string);
