import numpy as np

rng = np.random.default_rng(13)
points = np.concatenate([rng.normal(centre, 1, (50, 2)) for centre in (0, 5, 10)])
centres = points[rng.choice(len(points), 3, replace=False)]
for _ in range(10):
    labels = np.linalg.norm(points[:, None] - centres, axis=2).argmin(1)
    centres = np.array([points[labels == k].mean(0) for k in range(3)])
print(centres, np.bincount(labels))
