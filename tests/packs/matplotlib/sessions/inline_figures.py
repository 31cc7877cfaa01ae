# %%
# ruff: noqa: B018, E402
total = 3
# %%
import matplotlib.pyplot as plt

lines = plt.plot([1, 2, total])
# %%
figure, axes = plt.subplots(figsize=(3, 2))
axes.bar(["a", "b"], [1, total])
figure
# %% in wasm
axes.set_title("again")
print(plt.get_fignums())
figure
