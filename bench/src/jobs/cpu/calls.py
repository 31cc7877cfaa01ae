"""Recursion: counts the ways to pay an amount in coins, with no memo."""

COINS = [50, 20, 10, 5, 2, 1]


def ways(amount: int, first: int) -> int:
    if amount == 0:
        return 1
    if amount < 0 or first == len(COINS):
        return 0
    return ways(amount - COINS[first], first) + ways(amount, first + 1)


print(ways(140, 0))
# Prints 16317
