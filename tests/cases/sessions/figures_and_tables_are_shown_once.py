# {}
# %% {"outputs": [{"text/html": "<div>…", "application/json": {"data": [[1.5, null], [null, "x"]]}}]}
import matplotlib.pyplot as plt
import pandas as pd

pd.DataFrame({"a": [1.5, float("inf")], "b": [None, "x"]})

# %% {"stderr": "", "outputs": [{"image/png": "iVBOR…"}, {"text/plain": "<Figure size 200x100 …"}]}
plt.plot([1, 2])
plt.title("Ελληνικά Русский 中文 日本語 한국어 ไทย")
plt.show()
plt.savefig("first.png")
figure, axes = plt.subplots(figsize=(2, 1))
figure  # noqa: B018

# %% {"outputs": [], "value": "True"}
plt.imread("first.png").min() < 1 and not plt.get_fignums()
