import numpy as np

for kind in (
    np.random.MT19937,
    np.random.PCG64,
    np.random.PCG64DXSM,
    np.random.Philox,
    np.random.SFC64,
):
    bits = kind(12345)
    print(bits.random_raw(3), bits.spawn(1)[0].random_raw())
    if hasattr(bits, "jumped"):
        print(bits.jumped().random_raw())
print(np.random.PCG64(1).advance(2**100).state, np.random.SeedSequence(2**80).generate_state(2))
