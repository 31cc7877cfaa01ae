"""Strings and dictionaries: groups made-up words by their letters."""


def groups(count: int) -> dict[str, list[str]]:
    syllables = "ka lo mi ren tu sa vi nor el pa".split()
    found: dict[str, list[str]] = {}
    for number in range(count):
        word = "".join([syllables[int(digit)] for digit in str(number)])
        key = "".join(sorted(word.replace("a", "")))
        found.setdefault(key, []).append(f"{word.title()}-{len(word)}")
    return found


found = groups(45_000)
print(len(found), max([len(words) for words in found.values()]))
# Prints 2462 132
