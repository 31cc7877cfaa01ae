import { readFile as withCallback } from "node:fs";
import * as fs from "node:fs/promises";
import { dirname, basename } from "node:path";
import { fileURLToPath } from "node:url";

await fs.writeFile("/tmp/settings.json", JSON.stringify({ theme: "dark" }));
console.log(JSON.parse(await fs.readFile("/tmp/settings.json", "utf8")), await fs.unlink("/tmp/settings.json"));
console.log(await fs.readFile("none").catch((error) => error.message), basename(dirname(fileURLToPath(import.meta.url))));
withCallback(new URL("../input.txt", import.meta.url), "utf8", (error, text) => console.log(error, text));
setImmediate(() => console.log("immediate"));
