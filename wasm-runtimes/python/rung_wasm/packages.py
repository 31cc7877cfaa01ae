"""The packages of the VM's image, as the table in recipes/src/packages lists them."""

with open("/usr/lib/rung/packages.txt", encoding="utf-8") as _file:
    _lists = {words[0]: words[1:] for words in map(str.split, _file)}
del _file

# The top-level modules that the image has beside the standard library.
IN_IMAGE = _lists["in_image"]
# The native packages that this interpreter is linked with, each after those that it requires.
BUILT_IN = _lists["built_in"]
# Their top-level modules.
PROVIDED = _lists["provided"]
