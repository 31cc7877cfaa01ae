# Compiles kiwisolver, the solver of matplotlib's constrained layout.

include shared/package.mk
NAME := kiwisolver

unpack:
	$(call unpack_sdist,kiwisolver,source,kiwi py)
	python3.13 recipe/mend.py source/py/src

SOURCES := c/module.cpp
CFLAGS += -Isource -isystem tools/cppy/include
MODULES := kiwisolver._cext
LICENSES := $(wildcard tools/cppy-*.dist-info/LICENSE)

include shared/install.mk
