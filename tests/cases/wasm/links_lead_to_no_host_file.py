# {"options": "--file scores.csv"}
import os

# The file beside the granted one, on the host.
os.symlink("../needs.txt", "up")
for path in ("needs.txt", "../needs.txt", "up", "up/", "../../../../fixtures/needs.txt"):
    assert not os.path.exists(path), path
assert os.listdir("/tmp") == []
