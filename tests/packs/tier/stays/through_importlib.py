import importlib

for name in "numpy", "pandas", "matplotlib", "PIL", "seaborn":
    print(name, importlib.import_module(name).__version__)
