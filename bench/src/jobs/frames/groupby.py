sales = globals()["sales"]
print(len(sales.groupby("shop")["price"].agg(["sum", "mean"])))
# Prints 10000
