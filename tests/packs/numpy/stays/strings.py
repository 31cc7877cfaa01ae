import numpy as np

words = np.array(["alpha", "Beta ", "gämma", ""])
print(np.strings.upper(words), repr(np.strings.str_len(words)), repr(np.strings.find(words, "a")))
print(np.char.split(words, "a"), words + "!", np.strings.replace(words, "a", "AA"), words == "")
print(
    np.strings.zfill(np.arange(3).astype(str), 3),
    np.strings.count(words, "a"),
    np.char.strip(words),
)
free = np.array(["short", "long " * 70], np.dtypes.StringDType())
print(np.strings.str_len(free * 2), np.sort(free)[1], np.strings.center(free[:1], 9, "*"))
