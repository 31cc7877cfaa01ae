import hashlib
import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd


def picture(figure):
    figure.canvas.draw()
    return hashlib.sha256(figure.canvas.buffer_rgba()).hexdigest()


days = pd.date_range("2024-01-01", periods=20)
frame = pd.DataFrame({"a": np.arange(20), "b": np.arange(20) % 7}, days)
figure, ((left, right), (dated, bars)) = plt.subplots(2, 2, dpi=50)
right.sharex(left)
heights = np.array([1.0, 3.0, 2.0])
(line,) = left.plot(heights, "o-", label="$x^2$")
twin, legend = left.twinx(), left.legend()
right.annotate("here", (1, 0.5), (0, 0), arrowprops={})
dots = right.scatter(heights, heights, c=heights)
bar = figure.colorbar(dots)
frame.plot(ax=dated)
frame.groupby("b").a.sum().plot.bar(ax=bars, logy=True)
limits = []
right.callbacks.connect("xlim_changed", lambda axes: limits.append(axes.get_xlim()))
figure.canvas.mpl_connect("draw_event", lambda event: limits.append("drawn"))
figure.tight_layout()
figure.savefig(io.BytesIO(), format="png")
# %%
other = plt.figure(dpi=30)
image = other.add_subplot(121).imshow(np.eye(3))
other.add_subplot(122, projection="3d").plot([0, 1], [0, 1], [0, 1])
plt.close(other)
before = picture(other)
plt.hist(heights)
plt.show()
# %% by transfer
open("/proc/version").close()
print(hashlib.sha256(other.canvas.buffer_rgba()).hexdigest() == before, picture(other) == before)
left.set_xlim(-1, 5)
print(limits[-1], right.get_xlim(), twin.get_xlim(), left.transData.transform([1, 1]))
figure.set_size_inches(4, 4)
dots.set_clim(0, 10)
print(left.transData.transform([1, 1]), bar.ax.get_ylim(), left.plot([1])[0].get_color())
frame.b.shift(2).plot(ax=dated)
print(dated.get_xlim(), figure.axes.index(figure.gca()))
line.remove()
legend.remove()
image.set_data(np.ones((3, 3)))
print(len(left.lines), left.get_legend(), picture(other) == before)
picture(figure)
print(limits[-1], [it.get_text() for it in dated.get_xticklabels()], plt.get_fignums())
saved = io.BytesIO()
plt.savefig(saved, format="raw")
print(len(set(saved.getvalue())) > 2, plt.get_fignums())
