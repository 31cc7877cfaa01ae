import matplotlib.pyplot as plt

plt.title("$x$", usetex=True)
try:
    plt.savefig("tex.png")
except RuntimeError as error:
    print(error)
plt.close()
