# reason: a new Python
with open("numexpr.py", "w") as file:
    file.write("print('sought')\nraise ImportError")
import pandas

print(pandas.Series([1, 2]).sum())
