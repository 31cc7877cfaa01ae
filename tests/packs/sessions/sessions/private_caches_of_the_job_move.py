import functools

import pandas as pd


def logged(function):
    @functools.wraps(function)
    def wrapper():
        wrapper.calls += 1

    wrapper.calls = 0
    wrapper.__doc__ = "wrapped"
    return wrapper


pd._my_cache = {"a": 1}
pd.DataFrame._cached_rows = [1, 2]
counted = logged(pd.read_csv)
counted()
# %% by transfer
open("/proc/version").close()
print(pd._my_cache, pd.DataFrame._cached_rows, counted.calls, counted.__doc__)
