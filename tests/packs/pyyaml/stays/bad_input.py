import yaml

for text in "a: [1", "a: b: c", "\ta", "*x", "a: '", "- a\nb: 1", "%YAML 2.0\n---", b"\xff", "!x 1":
    try:
        print(yaml.load(text, yaml.CSafeLoader))
    except yaml.YAMLError as error:
        print(type(error).__name__, error)
