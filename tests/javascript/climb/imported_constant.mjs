import { constants } from "node:os";
import { pid as id } from "node:process";

console.log(typeof id, typeof constants);
