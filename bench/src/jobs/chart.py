import matplotlib.pyplot as plt
import pandas as pd

sales = pd.read_csv("sales.csv")
monthly = sales.pivot_table(index="month", columns="region", values="units", aggfunc="sum")
monthly.plot(title="Units by month")
plt.savefig("chart.png")
with open("chart.png", "rb") as file:
    print(file.read(4)[1:].decode(), monthly.to_numpy().sum())
# Prints PNG 249983
