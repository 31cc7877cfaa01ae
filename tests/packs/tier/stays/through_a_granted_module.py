with open("log.txt", "a") as log:
    print("once", file=log)
print("before")
report = __import__("report")
print(report.total([1, 2, 3]), open("log.txt").read())
