import shutil
from pathlib import Path

folder = Path("files")
folder.mkdir()
for number in range(200):
    (folder / f"{number}.txt").write_bytes(b"x" * 1024)
with open(folder / "large", "wb") as file:
    for _ in range(128):
        file.write(b"y" * 65536)
print(sum(len(path.read_bytes()) for path in folder.iterdir()))
shutil.rmtree(folder)
# Prints 8593408
