# reason: gaussian_kde
import seaborn as sns

print(len(sns.violinplot([0.1, 0.1, 0.1]).lines))
