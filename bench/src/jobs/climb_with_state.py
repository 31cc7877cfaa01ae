with open("/etc/passwd") as file:
    print(2 if "root" in file.read() and globals()["last_id"]() == 9999 else "wrong")
