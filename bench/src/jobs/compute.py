"""Keeps the interpreter busy with calls, arithmetic, dictionaries and strings."""


def steps(number: int) -> int:
    count = 0
    while number != 1:
        number = 3 * number + 1 if number % 2 else number // 2
        count += 1
    return count


longest = max(range(1, 100_000), key=steps)
tally: dict[str, int] = {}
for number in range(2_000_000):
    key = str(number)[-3:]
    tally[key] = tally.get(key, 0) + 1
print(2 if (longest, tally["123"]) == (77031, 2000) else "wrong")
