sales = globals()["sales"]
print(len(sales.sort_values("price")))
# Prints 1000000
