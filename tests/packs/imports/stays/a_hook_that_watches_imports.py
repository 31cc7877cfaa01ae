import sys


class Watcher:
    def find_spec(name, path, target=None):
        return None


sys.meta_path.insert(0, Watcher)
import pandas

print(pandas.Series([1, 2]).sum())
