# Builds grep, with Debian's PCRE2 for -P.

NAME := grep
MODULES := grep
PCRE := $(RUNG_WORK)/pcre2
OPTIONS := --enable-perl-regexp PCRE_CFLAGS=-I$(PCRE)/src PCRE_LIBS=$(PCRE)/libpcre2.a pcre_cv_have_pcre2_compile=yes
CONFIGURED := config.h lib/Makefile src/Makefile
include gnulib/gnulib.mk

# This source package has its changes in one patch.
unpack::
	mkdir pcre2
	tar -xf sources/pcre2_*.orig.tar.gz -C pcre2 --strip-components=1 --no-same-owner
	gzip -dc sources/pcre2_*.diff.gz | patch --silent --force --strip=1 --directory=pcre2
	cd pcre2/src && cp config.h.generic config.h && cp pcre2.h.generic pcre2.h
	cd pcre2/src && cp pcre2_chartables.c.dist pcre2_chartables.c

PCRE_OBJECTS := $(patsubst %,pcre2/src/pcre2_%.o,auto_possess chartables chkdint compile compile_class config \
    context error extuni find_bracket jit_compile maketables match match_data newline ord2utf pattern_info \
    script_run string_utils study tables ucd valid_utf xclass)
pcre2/src/pcre2_compile.o: OPTIMISE := -Os
pcre2/%.o: pcre2/%.c
	wasm-cc $(OPTIMISE) -DHAVE_CONFIG_H -DHAVE_MEMMOVE -DPCRE2_CODE_UNIT_WIDTH=8 -DSUPPORT_PCRE2_8 \
	    -DSUPPORT_UNICODE -c -o $@ $<
pcre2/libpcre2.a: $(PCRE_OBJECTS)
	llvm-ar rcs $@ $^

PROGRAM := src/grep
compile: pcre2/libpcre2.a
	$(call make_in,lib,all)
	$(call make_in,src,grep)

install: $(OUT)/licenses/pcre2
$(OUT)/licenses/pcre2:
	install -D -m 644 pcre2/debian/copyright $@
