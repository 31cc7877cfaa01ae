# reason: gaussian_kde
import seaborn as sns

print(sns.kdeplot([1, 2, 2, 3, 5]).lines[0].get_ydata().max())
