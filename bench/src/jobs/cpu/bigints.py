"""Long integers: the digits of e from its series, and a chain of modular squares."""


def scaled_e(digits: int) -> int:
    term: int = 10**digits
    total, index = 0, 0
    while term:
        total, index = total + term, index + 1
        term //= index
    return total


def squares(count: int) -> int:
    value, modulus = 3, (1 << 521) - 1
    for _ in range(count):
        value = (value * value + 1) % modulus
    return value


print(scaled_e(15_000) % 1_000_003, squares(45_000) % 1_000_003)
# Prints 170532 739912
