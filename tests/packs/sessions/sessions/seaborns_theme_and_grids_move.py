import io

import matplotlib.pyplot as plt
import pandas as pd

plt.rc("lines", linewidth=7)

import seaborn as sns  # noqa: E402

sns.set_theme("talk", "darkgrid", "pastel")
frame = pd.DataFrame({"x": [1, 2, 3, 4], "y": [2, 1, 4, 3], "kind": list("abab")})
grid = sns.relplot(frame, x="x", y="y", col="kind", hue="kind", height=2)
plt.figure()
heat = sns.heatmap(frame[["x", "y"]].corr(), annot=True)
palette = sns.color_palette("rocket", 2)
# %% by transfer
open("/proc/version").close()
print(sns.axes_style(), sns.plotting_context(), sns.color_palette(), palette.as_hex())
print(plt.matplotlib.colors.to_hex("b"), [it.get_text() for it in heat.texts])
grid.axes[0, 0].set_ylim(0, 9)
grid.set_titles("{col_name}!").savefig(io.BytesIO(), dpi=20)
print(grid.axes[0, 1].get_ylim(), grid.axes[0, 1].get_title(), grid.data is frame)
sns.reset_orig()
print(plt.rcParams["lines.linewidth"])
