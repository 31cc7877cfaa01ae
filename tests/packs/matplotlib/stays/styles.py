import matplotlib.pyplot as plt
from matplotlib import animation, patheffects

with plt.style.context("ggplot"):
    plt.plot([1, 3, 2], path_effects=[patheffects.withStroke(linewidth=6, foreground="black")])
    plt.title("中文 behind another style's font")
    plt.savefig("ggplot.png")

with plt.rc_context({"path.sketch": (1, 100, 2)}):
    figure, axes = plt.subplots(figsize=(3, 2))
    (line,) = axes.plot([0, 1], [0, 1])
    moving = animation.FuncAnimation(figure, lambda step: line.set_ydata([0, step / 2]), frames=3)
    moving.save("moving.gif", writer="pillow")
