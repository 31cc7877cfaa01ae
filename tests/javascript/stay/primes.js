const sieve = new Uint8Array(1000).fill(1, 2);
for (let n = 2; n * n < sieve.length; n++) for (let m = n * n; sieve[n] && m < sieve.length; m += n) sieve[m] = 0;
console.log([...sieve.keys()].filter((n) => sieve[n]), sieve.subarray(0, 12));
