import { setTimeout as sleep } from "node:timers/promises";

async function* pages() {
  for (let page = 1; page <= 3; page++) yield sleep(2, { page, items: [page, page * 2] });
}
for await (const { page, items } of pages()) console.log(page, items);
