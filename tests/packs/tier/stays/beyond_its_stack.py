import numpy as np

print(__import__("pandas").Series(np.arange(3)).cumsum())
