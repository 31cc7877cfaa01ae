# {"options": "--disk 1M", "status": "quota", "exit_code": 1, "error": {"name": "OSError"}}
with open("big", "wb") as file:
    for _ in range(100):
        file.write(b"x" * 100_000)
