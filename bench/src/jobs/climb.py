# Only a native tier has this file, and the source does not show that.
with open("/etc/passwd") as file:
    print(2 if "root" in file.read() else "wrong")
