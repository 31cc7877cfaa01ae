import numpy as np

x = np.random.default_rng(3).normal(50, 10, (200, 4))
print(x.mean(0), x.std(0, ddof=1), np.median(x, axis=0), np.percentile(x, [5, 25, 75, 95]))
print(np.quantile(x, 0.5, method="nearest"), np.corrcoef(x.T), np.cov(x[:, 0], x[:, 1]))
print(np.histogram(x, bins="auto"), np.histogram2d(x[:, 0], x[:, 1], 3)[0])
x[::7, 1] = np.nan
print(np.nanmean(x, 0), np.nanmedian(x, 0), np.nanpercentile(x, 90), np.nanargmax(x))
