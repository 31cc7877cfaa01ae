const sleep = require("util").promisify(setTimeout);
let tries = 0;
const flaky = async () => (++tries < 3 ? Promise.reject(new Error(`try ${tries} failed`)) : "answer");
for (let delay = 1; ; delay *= 2) {
  try {
    console.log(await flaky());
    break;
  } catch (error) {
    console.warn("%s; waiting %dms", error.message, delay);
    await sleep(delay);
  }
}
