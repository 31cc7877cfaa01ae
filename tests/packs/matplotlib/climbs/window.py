import matplotlib.pyplot as plt

try:
    plt.switch_backend("TkAgg")
except ImportError as error:
    print(error)
