# Compiles PyYAML's binding with Debian's libyaml.

include shared/package.mk
NAME := pyyaml

unpack:
	$(call unpack_sdist,pyyaml,source,yaml)
	$(call unpack_debian,libyaml)
	python3.13 recipe/mend.py

BINDING := source/yaml/_yaml.c
# PyYAML's own build names no level of the language.
CYTHON_FLAGS :=
translate: $(BINDING)

SOURCES := $(BINDING) $(patsubst %,libyaml/src/%.c,api emitter parser reader scanner writer)
CFLAGS += -fwrapv -Ilibyaml/include -include hooks.h
$(BINDING).o: OPTIMISE := -O1
# The release in the wheel. See mend.py.
libyaml/%.o: CFLAGS += -DYAML_VERSION_MAJOR=0 -DYAML_VERSION_MINOR=2 -DYAML_VERSION_PATCH=6 \
    -DYAML_VERSION_STRING='"0.2.6"'

MODULES := yaml._yaml
LICENSES := libyaml/debian/copyright
include shared/install.mk
