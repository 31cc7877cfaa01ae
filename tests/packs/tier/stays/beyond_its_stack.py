import pkgutil

import numpy as np

print(pkgutil.resolve_name("pandas").Series(np.arange(3)).cumsum())
