import json

with open("answer.json") as file:
    print(json.load(file))
