# {"options": "--timeout 200ms", "status": "timeout"}
import re

re.match(r"(a+)+$", "a" * 100 + "b")
