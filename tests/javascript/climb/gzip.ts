import { gzipSync, gunzipSync } from "node:zlib";

const text: string = gunzipSync(gzipSync("again")).toString();
console.log(text, new Error().stack!.match(/gzip\.ts:\d+/)![0]);
