import matplotlib.pyplot as plt
import numpy as np

random = np.random.default_rng(1)
x = np.linspace(0, 10, 200)
figure, axes = plt.subplots(3, 3, figsize=(11, 9))
lines, bars, dots, counts, pie, boxes, errors, logs, violins = axes.flat
lines.plot(x, np.sin(x), "--", x[::10], np.cos(x[::10]), "o-")
lines.fill_between(x, 0, np.sin(x), alpha=0.3)
lines.legend(["sine", "cosine"])
bars.bar_label(bars.bar(["north", "south", "east"], [3, 7, 5], hatch="//"))
dots.scatter(*random.normal(size=(2, 300)), c=random.random(300), s=random.random(300) * 80)
print(counts.hist(random.normal(size=1000), bins=12)[0])
pie.pie([15, 30, 45], labels=list("abc"), autopct="%1.1f%%", shadow=True)
boxes.boxplot(random.normal(size=(80, 3)), notch=True)
errors.errorbar(x[::20], x[::20] ** 2, yerr=5, capsize=3)
errors.annotate("here", (5, 25), (1, 70), arrowprops={"arrowstyle": "->"}, rotation=30)
logs.loglog(x[1:], np.exp(x[1:]))
violins.violinplot(random.normal(size=(60, 2)))
figure.suptitle("Nine charts", fontweight="bold")
figure.tight_layout()
print(figure.get_tightbbox().bounds)
figure.savefig("charts.png")
