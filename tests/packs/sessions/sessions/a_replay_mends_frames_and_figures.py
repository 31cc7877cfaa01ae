import sqlite3

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from PIL import Image

# A replay draws another number, and a generator needs a replay.
(drawn,) = sqlite3.connect(":memory:").execute("select abs(random() % 1000000000)").fetchone()
waiting = (it for it in [1])
frame = pd.DataFrame({"n": np.arange(20_000) + drawn, "word": f"w{drawn}", "gap": np.nan})
frame["gap"] = frame["gap"].astype(object)
frame["kind"] = frame["word"].astype("category")
frame.index += drawn
column, top = frame["n"], frame.iloc[:3]
frame.loc[top.index[1]]
uneven = frame.head(5 + drawn % 1000).copy()
times = pd.to_datetime(column, utc=True)
groups = frame.groupby(frame.n % 2)
groups.size()
image = Image.new("I", (1, 1), drawn)
figure, (left, right) = plt.subplots(2, sharex=True, dpi=30)
for step in range(1 + drawn % 5):
    left.plot([0, drawn], [step, step])
right.set_title(str(drawn))
# Its picture differs from run to run, so it must not be shown.
plt.close(figure)
# %% by replay
open("/proc/version").close()
print(frame.n.iloc[0] - drawn, frame.loc[drawn + 1, "n"] - drawn, len(uneven) - drawn % 1000)
print(set(frame.word) == set(frame.kind) == {f"w{drawn}"}, times.iloc[2].value - drawn)
print(groups.n.min()[drawn % 2] - drawn, image.getpixel((0, 0)) - drawn, next(waiting))
column.values[0] = -1
print(frame["n"] is column, top.n.iloc[0], frame.dtypes, frame.gap.isna().all())
print(len(left.lines) - drawn % 5, right.get_title() == str(drawn), right.get_xlim()[1] > drawn)
left.set_xlim(0, 10)
figure.set_size_inches(2, 2)
print(right.get_xlim(), {float(it.get_transform().transform([5, 0])[0]) for it in left.lines})
figure.canvas.draw()
