import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

random = np.random.default_rng(4)
frame = pd.DataFrame(random.normal(size=(90, 3)), columns=list("xyz"))
frame["kind"] = list("abc") * 30
sns.set_theme()
figure, axes = plt.subplots(2, 3, figsize=(11, 7))
sns.barplot(frame, x="kind", y="x", seed=1, ax=axes[0, 0])
sns.boxplot(frame, x="kind", y="y", ax=axes[0, 1])
sns.heatmap(frame[list("xyz")].corr(), annot=True, ax=axes[0, 2])
sns.histplot(frame, x="x", hue="kind", ax=axes[1, 0])
sns.scatterplot(frame, x="x", y="y", hue="kind", ax=axes[1, 1])
sns.regplot(frame, x="x", y="z", n_boot=20, seed=1, ax=axes[1, 2])
figure.savefig("seaborn.png")
print(sns.matrix._no_scipy, sns.regression._has_statsmodels)
