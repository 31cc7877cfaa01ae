# {"options": "--timeout 200ms", "status": "timeout"}
import os

while True:
    os.close(os.open(".", os.O_RDONLY))
