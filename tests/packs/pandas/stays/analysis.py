import numpy as np
import pandas as pd

random = np.random.default_rng(1)
sales = pd.DataFrame(
    {
        "shop": random.choice(["north", "south", "east", None], 500),
        "item": random.integers(0, 9, 500),
        "price": random.integers(1, 40, 500) / 4,
    }
)
names = pd.DataFrame({"item": range(8), "name": list("abcdefgh")})

# The order of equal keys is part of each answer.
print(sales.sort_values("price").index.tolist(), sales.price.value_counts().index.tolist())
print(sales.sort_values(["shop", "item"]).head(), sales.nlargest(4, "price"), sep="\n")
print(sales.groupby("shop", dropna=False).price.agg(["sum", "first", "median", "std", "idxmax"]))
print(sales.groupby("item").shop.agg(["first", "nunique"]), sales.describe())
print(sales.merge(names, how="outer", indicator=True).tail(), names.merge(names, "cross").shape)
print(pd.merge_asof(sales.sort_values("item"), names, on="item").name.value_counts())
print(sales.pivot_table("price", "shop", "item", margins=True).round(2).to_string())
print(pd.crosstab(sales.shop, pd.qcut(sales.price, 3)).stack(future_stack=True).unstack(0))
print(pd.get_dummies(sales.shop).sum(), sales.melt("shop").tail(2), sales.sample(3, random_state=0))
print(sales.query("price > 9 and shop == 'east'").shape, sales.shop.str.upper().str[:2].mode())
print(sales.price.astype("Sparse[float]").sum(), sales.convert_dtypes().dtypes, sales.T)
print(sales.head(2).to_html(), sales.head(2).to_markdown(), sales.head(2).to_latex())
