# reason: libyaml
import yaml

try:
    print(yaml.load("[?]", yaml.CLoader))
except yaml.YAMLError as error:
    print(error)
