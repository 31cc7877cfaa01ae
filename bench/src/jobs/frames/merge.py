sales, shops = globals()["sales"], globals()["shops"]
print(len(sales.merge(shops, on="shop")))
# Prints 1000000
