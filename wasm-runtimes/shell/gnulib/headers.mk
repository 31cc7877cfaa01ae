# Read after an automake Makefile, which makes these files only for `all`, with its manuals and tests.

.PHONY: headers
headers: $(BUILT_SOURCES)
