import datetime
import io

import yaml

print(yaml.__with_libyaml__, yaml._yaml.get_version(), yaml._yaml.get_version_string())
value = {"é😀": [2**40, 1.5, None, b"\0"], "day": datetime.date(2024, 2, 29), "text": "a b\n" * 30}
value["again"] = value["é😀"]
for options in {}, {"allow_unicode": True, "default_flow_style": True}, {"encoding": "utf-16-le"}:
    text = yaml.dump(value, Dumper=yaml.CSafeDumper, **options)
    print(ascii(text), yaml.load(text, yaml.CSafeLoader) == value)
print(list(yaml.load_all(io.StringIO("a: &x {b: 1}\nc: {<<: *x}\n--- |\n d\n"), yaml.CLoader)))
print(yaml.safe_load("a: [1, 0x10]"), yaml.safe_dump(value["day"]))
