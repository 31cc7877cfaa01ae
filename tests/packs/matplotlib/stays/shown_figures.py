import matplotlib.pyplot as plt

plt.plot([1, 2, 4])
plt.show()
plt.savefig("after_show.png")
print(plt.get_fignums())
plt.bar(["a", "b"], [2, 1])
