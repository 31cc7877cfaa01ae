# reason: gaussian_kde
import seaborn as sns

axes = sns.kdeplot(x=[1, 2, 2, 3, 5], y=[4, 1, 3, 3, 8], levels=3, gridsize=20)
print(axes.collections[0].levels)
