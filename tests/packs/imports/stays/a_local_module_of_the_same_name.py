with open("seaborn.py", "w") as file:
    file.write("print('mine')")
import pandas
import seaborn

print(seaborn.__file__, pandas.Series([1, 2]).sum())
