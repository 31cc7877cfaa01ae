import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
rows = 1_000_000
sales = pd.DataFrame({"shop": rng.integers(0, 10_000, rows), "price": rng.random(rows)})
shops = pd.DataFrame({"shop": np.arange(10_000), "region": rng.integers(0, 50, 10_000)})
print(len(sales))
# Prints 1000000
