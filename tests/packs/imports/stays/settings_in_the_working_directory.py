import pandas

with open("matplotlibrc", "w") as file:
    file.write("lines.linewidth: 7")
axes = pandas.Series([1, 3, 2]).plot(title="t")
axes.contour([[1, 2], [3, 4]])
axes.triplot([0, 1, 2, 1], [1, 3, 1, 2])
axes.figure.savefig("chart.png")
print(axes.lines[0].get_linewidth())
