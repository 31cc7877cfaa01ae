import tabulate

print(tabulate.tabulate([[1 + 1]], tablefmt="plain"))
