# Maths. Each cell is a job of its own: see docs/benchmark.md.

# %% do some arithmetic
print(48_271 * 9_973, 2**100, round(17.5 / 100 * 2340, 2), divmod(10**6, 86_400))

# %% work out a mortgage
loan, rate, months = 320_000, 0.045 / 12, 360
payment = loan * rate / (1 - (1 + rate) ** -months)
for month in range(60):
    loan -= payment - loan * rate
print(f"{payment:,.2f} a month; {loan:,.0f} left after five years")

# %% factorise a number
n, factors, p = 600_851_475_149 * 12, [], 2
while p * p <= n:
    while n % p == 0:
        factors.append(p)
        n //= p
    p += 1 if p == 2 else 2
print(factors + [n] * (n > 1))

# %% solve a quadratic with complex roots
import cmath
a, b, c = 2, 3, 7
for sign in (1, -1):
    root = (-b + sign * cmath.sqrt(b * b - 4 * a * c)) / (2 * a)
    print(f"{root:.4f}", round(abs(root), 4))

# %% find the birthday threshold
import math
print(next((n, round(p, 4)) for n in range(1, 99) if (p := 1 - math.perm(365, n) / 365**n) > 0.5))

# %% estimate pi by sampling
import random
rng = random.Random(3)
print(4 * sum(rng.random() ** 2 + rng.random() ** 2 < 1 for _ in range(50_000)) / 50_000)

# %% solve linear equations exactly
from fractions import Fraction
m = [[Fraction(x) for x in row] for row in [[2, 1, -1, 8], [-3, 4, 2, -11], [-2, 1, 5, -3]]]
for i in range(3):
    m[i] = [x / m[i][i] for x in m[i]]
    for j in set(range(3)) - {i}:
        m[j] = [x - m[j][i] * y for x, y in zip(m[j], m[i])]
print(*(row[3] for row in m))

# %% test an A/B result
from statistics import NormalDist
a, b, n = 204, 251, 4000
pooled = (a + b) / (2 * n)
z = (b - a) / n / (2 * pooled * (1 - pooled) / n) ** 0.5
print(f"z={z:.3f} p={2 * (1 - NormalDist().cdf(z)):.4f}")

# %% measure a great circle
from math import asin, cos, radians, sin, sqrt
(p1, l1), (p2, l2) = [map(radians, place) for place in [(59.91, 10.75), (-33.87, 151.21)]]
print(round(2 * 6371 * asin(sqrt(sin((p2 - p1) / 2) ** 2 + cos(p1) * cos(p2) * sin((l2 - l1) / 2) ** 2))), "km")

# %% integrate by Simpson's rule
import math
f, n = lambda x: math.exp(-x * x), 1000
area = sum((1 if i in (0, n) else 4 if i % 2 else 2) * f(2 * i / n) for i in range(n + 1)) * 2 / n / 3
print(f"{area:.10f} {math.sqrt(math.pi) / 2 * math.erf(2):.10f}")

# %% find an internal rate of return
flows, low, high = [-5000, 1200, 1500, 1800, 2100], 0.0, 1.0
while high - low > 1e-9:
    mid = (low + high) / 2
    low, high = (mid, high) if sum(c / (1 + mid) ** t for t, c in enumerate(flows)) > 0 else (low, mid)
print(f"{low:.3%}")

# %% give a root to 80 digits
from decimal import Decimal, getcontext
getcontext().prec = 80
print((1 + Decimal(5).sqrt()) / 2)

# %% fit a line
import statistics as st
hours, marks = [1, 2, 3, 5, 6, 8], [52, 55, 61, 70, 72, 85]
slope, intercept = st.linear_regression(hours, marks)
print(round(slope, 3), round(intercept, 3), round(st.correlation(hours, marks), 4))

# %% run a toy RSA
import math
p, q, e = 104_729, 1_299_709, 65_537
d = pow(e, -1, math.lcm(p - 1, q - 1))
cipher = pow(int.from_bytes(b"hey"), e, p * q)
print(d, cipher, pow(cipher, d, p * q).to_bytes(3))

# %% tabulate four dice, dropping the lowest
from collections import Counter
from itertools import product
sums = Counter(sum(roll) - min(roll) for roll in product(range(1, 7), repeat=4))
print({s: f"{n / 1296:.1%}" for s, n in sorted(sums.items())})

# %% count a factorial's digits
import math
digits = str(math.factorial(1000))
print(len(digits), sum(map(int, digits)), len(digits) - len(digits.rstrip("0")))

# %% look inside a float
import math, struct
print((0.1).hex(), (0.1).as_integer_ratio(), math.ulp(1e16), struct.pack(">f", 0.1).hex(), math.fsum([0.1] * 10))

# %% find a polygon's area and centre
points = [(0, 0), (6, 0), (7, 3), (3, 5), (-1, 2)]
edges = [(a, b, a[0] * b[1] - b[0] * a[1]) for a, b in zip(points, points[1:] + points[:1])]
area = sum(e[2] for e in edges) / 2
print(area, [round(sum((a[i] + b[i]) * w for a, b, w in edges) / (6 * area), 3) for i in (0, 1)])

# %% simulate an epidemic
s, i, r, peak = 9990.0, 10.0, 0.0, (0, 0)
for tick in range(2000):
    caught, cured = 0.03 * s * i / 10_000, 0.01 * i
    s, i, r = s - caught, i + caught - cured, r + cured
    peak = max(peak, (round(i), tick // 10))
print("peak, day:", peak, "never ill:", round(s))

# %% convert between bases
n = int("zz9", 36)
digits = []
rest = n
while rest:
    rest, d = divmod(rest, 7)
    digits.append(str(d))
print(n, f"{n:#x} {n:_b}", "".join(reversed(digits)), n.bit_count(), -n & 0xFFFFFFFF)

# %% settle a Markov chain
import math
moves, state = [[0.8, 0.15, 0.05], [0.3, 0.5, 0.2], [0.2, 0.3, 0.5]], [1, 0, 0]
for _ in range(100):
    state = [math.sumprod(state, column) for column in zip(*moves)]
print([round(p, 4) for p in state])

# %% apply tax brackets
brackets = [(12_000, 0), (50_000, 0.2), (125_000, 0.4), (float("inf"), 0.45)]
for income in (30_000, 90_000, 200_000):
    floors = [0] + [top for top, _ in brackets]
    tax = sum(max(0, min(income, top) - floor) * rate for floor, (top, rate) in zip(floors, brackets))
    print(income, tax, f"{tax / income:.1%}")

# %% check a colour contrast
import colorsys
def light(code):
    rgb = [c / 255 for c in bytes.fromhex(code)]
    print(code, [round(x, 2) for x in colorsys.rgb_to_hls(*rgb)])
    return sum(w * (c / 12.92 if c < 0.04045 else ((c + 0.055) / 1.055) ** 2.4) for w, c in zip((0.2126, 0.7152, 0.0722), rgb))
print(round((light("fafafa") + 0.05) / (light("2f6fb0") + 0.05), 2))

# %% check an IBAN and a card number
iban = "GB82WEST12345698765432"
print(int("".join(str(int(c, 36)) for c in iban[4:] + iban[:4])) % 97 == 1)
card = [int(d) for d in reversed("4000123456789017")]
print((sum(card[::2]) + sum(sum(divmod(2 * d, 10)) for d in card[1::2])) % 10)
