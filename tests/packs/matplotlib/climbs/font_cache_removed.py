import os

import matplotlib

os.remove(f"{matplotlib.get_cachedir()}/fontlist-v390.json")
print(os.listdir(matplotlib.get_cachedir()))
