import os

os.environ["MPLBACKEND"] = "svg"
os.environ["OMP_NUM_THREADS"] = "1"
import matplotlib.pyplot as plt

print(plt.get_backend(), type(plt.figure().canvas))
