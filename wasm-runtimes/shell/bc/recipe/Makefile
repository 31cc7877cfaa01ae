# Builds bc. The image's has Readline, which only an interactive run uses.

MODULE := bc
SOURCES := bc
FILES := $(patsubst %,bc/bc/%.c,bc execute global load main scan storage util warranty) bc/lib/number.c
OBJECTS := $(FILES:.c=.o) c/readline.o
COMMON := -funsigned-char -DHAVE_CONFIG_H -DDOT_IS_LAST -DDONTEXIT -Ibc -Ibc/bc -Ibc/h
CFLAGS := -O2 -DREADLINE -Iinclude $(COMMON)

include shared/program.mk

# A bc for the host compiles the library of `bc -l`, which becomes an array of its lines.
configure:
	cd bc && CONFIG_SITE=$(RUNG_WORK)/libc/config.site ./configure --quiet --no-create \
	    --build=x86_64-build-linux-gnu --host=x86_64-pc-linux-gnu $(CROSS_TOOLS) LEX=:
	cd bc && ./config.status --quiet config.h
	echo '{0}' > bc/bc/libmath.h
	$(HOST_CC) $(COMMON) -o host-bc $(FILES)
	./host-bc -c bc/bc/libmath.b < /dev/null > libmath.txt
	{ echo '{'; sed '$$d; s/.*/"&",/' libmath.txt; echo '0}'; } > bc/bc/libmath.h
