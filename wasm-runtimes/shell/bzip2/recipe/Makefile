# Builds bzip2, which is also bunzip2 and bzcat.

MODULE := bzip2
SOURCES := bzip2
OBJECTS := $(patsubst %,bzip2/%.o,blocksort bzip2 bzlib compress crctable decompress huffman randtable)
CFLAGS := -O2

include shared/program.mk
