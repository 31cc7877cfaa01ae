from pathlib import Path

Path("matplotlibrc").write_text("lines.linewidth: 7\nfigure.figsize: 3, 2\n")
import matplotlib.pyplot as plt  # noqa: E402

print(
    plt.matplotlib.matplotlib_fname(), plt.rcParams["lines.linewidth"], plt.rcParams["font.family"]
)
plt.plot([1, 2])
plt.savefig("thick.png")
