from lxml import objectify

objectify.enable_recursive_str()
# %% by replay
open("/proc/version").close()
print(objectify.fromstring("<a><b>1</b></a>"))
