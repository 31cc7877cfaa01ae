const factorial = (n) => (n ? n * factorial(n - 1n) : 1n);
let [a, b] = [0n, 1n];
for (let n = 0; n < 200; n++) [a, b] = [b, a + b];
console.log(factorial(30n), a, (2n ** 127n - 1n).toString(16), BigInt.asIntN(8, 200n), -7n / 2n, Number(a));
