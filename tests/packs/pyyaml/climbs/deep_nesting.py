# reason: libyaml
import yaml

try:
    print(len(list(yaml.parse("[" * 2000 + "]" * 2000, yaml.CLoader))))
except yaml.YAMLError as error:
    print(error)
