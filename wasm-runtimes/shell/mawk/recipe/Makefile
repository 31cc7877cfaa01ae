# Builds mawk, which is the image's `awk`.

MODULE := mawk
SOURCES := mawk

OBJECTS := $(patsubst %,mawk/%.o,array bi_funct bi_vars cast code da error execute fcall field \
    files fin hash init jmp kw main matherr memory parse print re_cmpl regexp scan scancode split \
    version zmalloc)
INCLUDES := -DHAVE_CONFIG_H -D_DEFAULT_SOURCE -D_XOPEN_SOURCE=500 -Iinclude -Imawk
CFLAGS := -O2 -include rung.h $(INCLUDES)
# The interpreter calls its built-in functions through pointers, `system` among them.
FORKS_THROUGH := execute

include shared/program.mk

configure:
	$(HOST_CC) $(INCLUDES) -o makebits mawk/makebits.c
	./makebits > mawk/makebits.h
	$(HOST_CC) $(INCLUDES) -o makescan mawk/makescan.c
	./makescan > mawk/scancode.c
