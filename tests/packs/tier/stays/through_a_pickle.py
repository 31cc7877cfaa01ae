import pickle

with open("log.txt", "a") as log:
    print("once", file=log)
print("before")
print(pickle.loads(b"cpandas\nSeries\n.")([1, 2]).sum(), open("log.txt").read())
