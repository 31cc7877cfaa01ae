const after = (delay, value) => new Promise((resolve) => setTimeout(resolve, delay, value));
async function main() {
  await Promise.any([Promise.reject(1)]).catch((error) => console.log(error.message, error.errors));
  console.log(await Promise.all([after(5, "a"), "b", after(1, "c")]));
  console.log(await Promise.race([after(60, "slow"), after(1, "fast")]));
  console.log(await Promise.allSettled([after(1, 1), Promise.reject("no")]));
  console.log(await Promise.any([Promise.reject(1), after(1, 2)]), after(1), Promise.resolve({ a: [1] }));
}
main().then(() => console.log("done"));
