# {"stdout": "300000 300000 300000\n"}
import bz2
import gzip
import io
import lzma

packed = {module: module.compress(b"abc" * 100_000) for module in (bz2, gzip, lzma)}
print(*(len(module.open(io.BytesIO(data)).read()) for module, data in packed.items()))
