import matplotlib.pyplot as plt
from matplotlib import ft2font

print(ft2font.__freetype_version__, ft2font.__freetype_build_type__)
figure = plt.figure(figsize=(9, 8))
samples = [
    ("Waves of AVATAR, 0123456789", {}),
    ("Bold and slanted", {"weight": "bold", "style": "italic"}),
    ("Serif, turned", {"family": "serif", "rotation": 7}),
    ("Ελληνικά, русский, 中文, 한국어, हिन्दी, ภาษาไทย", {}),
    ("销售额", {"family": "SimHei"}),
    ("No smoothing", {"antialiased": False}),
    ("Tiny", {"size": 3}),
    ("Huge", {"size": 70}),
    (r"$\sum_{i=0}^\infty \frac{\alpha_i}{\sqrt{2\pi}}$", {"size": 20}),
    (r"$\int_0^1 \mathcal{F}(x)\,dx$", {"math_fontfamily": "cm"}),
    (r"$\mathbb{R}^n \to \mathfrak{g}$", {"math_fontfamily": "stix"}),
]
for row, (words, options) in enumerate(samples):
    text = figure.text(0.05, 0.93 - row / 12, words, **options)
    print(text.get_window_extent().bounds)
for hinting in "force_autohint", "no_autohint", "no_hinting":
    with plt.rc_context({"text.hinting": hinting}):
        figure.savefig(f"{hinting}.png")
