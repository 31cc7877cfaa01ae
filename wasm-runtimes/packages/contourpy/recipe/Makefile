# Compiles contourpy, which traces matplotlib's contours.

include shared/package.mk
NAME := contourpy

unpack:
	$(call unpack_sdist,contourpy,source,src)
	python3.13 recipe/mend.py source/src
	python3.13 shared/mend_pybind11.py tools/pybind11/include/pybind11

VERSION := $(patsubst sources/contourpy-%.tar.gz,%,$(wildcard sources/contourpy-*))

SOURCES := c/module.cpp
OPTIMISE := -Os
CFLAGS += -Isource $(PYBIND11) -DCONTOURPY_VERSION=$(VERSION)
MODULES := contourpy._contourpy
LICENSES := $(wildcard tools/pybind11-*.dist-info/licenses/LICENSE)

include shared/install.mk
