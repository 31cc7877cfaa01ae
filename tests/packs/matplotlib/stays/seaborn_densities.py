import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

random = np.random.default_rng(5)
frame = pd.DataFrame({"x": random.normal(5000, 3, 300), "count": random.integers(1, 9, 300)})
frame["small"] = random.exponential(1e-4, 300).astype("float32")
frame["kind"] = list("abc") * 100
figure, axes = plt.subplots(2, 2, figsize=(8, 6))
sns.kdeplot(frame, x="x", weights="count", bw_adjust=0.5, ax=axes[0, 0])
sns.kdeplot(frame, x="small", hue="kind", bw_method="silverman", ax=axes[0, 1])
sns.histplot(frame, x="count", kde=True, ax=axes[1, 0])
sns.violinplot(frame, x="kind", y="x", ax=axes[1, 1])
for each in axes.flat[:3]:
    print([line.get_xydata()[::25].tolist() for line in each.lines])
figure.savefig("densities.png")
plt.close()
