"""Lists and small integers: sums Euler's totient with a sieve."""


def totients(limit: int) -> list[int]:
    values = list(range(limit))
    for prime in range(2, limit):
        if values[prime] == prime:
            for multiple in range(prime, limit, prime):
                values[multiple] -= values[multiple] // prime
    return values


print(sum(totients(260_000)))
# Prints 20547912118
