from matplotlib import animation

print(animation.writers.list())
