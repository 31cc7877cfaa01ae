# reason: a new Python
import sys

sys.modules["datetime"] = type(sys)("datetime")
vars(sys.modules["datetime"]).update(vars(__import__("_datetime")))
import yaml

print(yaml.load("[1, {a: 2}]", yaml.CLoader))
