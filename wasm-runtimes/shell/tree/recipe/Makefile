# Builds tree.

MODULE := tree
SOURCES := tree
OBJECTS := $(patsubst %,tree/%.o,color file filter hash html info json list tree unix xml)
CFLAGS := -Os -DLINUX

include shared/program.mk
