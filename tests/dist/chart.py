"""From a CSV file to a bar chart. It prints 42 if the picture is whole."""

import pandas as pd
from PIL import Image

with open("sales.csv", "w") as file:
    file.write("region,units\n")
    file.writelines(f"r{row % 7},{row % 11}\n" for row in range(1500))
units = pd.read_csv("sales.csv").groupby("region")["units"].sum()
units.plot.bar(title="Units by region").figure.savefig("chart.png")
with Image.open("chart.png") as chart:
    assert chart.size == (640, 480)
    assert chart.convert("RGB").getpixel((327, 400)) == (31, 119, 180)
print(6 * len(units))
