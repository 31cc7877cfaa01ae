# Links CPython with a set of native packages.
#
# It runs in a folder that holds `debian` (the unpacked toolchain), `base` (CPython's entry),
# `packages/NAME` (each package's entry), `recipe` and `c`, with RUNG_WORK naming that folder and its
# `bin` first on the PATH. The result goes to ../out.

OUT := ../out
KIT := base/kit
PACKAGES := $(sort $(wildcard packages/*))

.PHONY: link
.DELETE_ON_ERROR:

include recipe/tools.mk

link: $(OUT)/python.wasm

modules.def: $(PACKAGES:=/modules.def)
	cat $^ > $@

modules.o: c/modules.c modules.def
	clang -O2 -Wall -I. -isystem $(KIT)/include -c -o $@ $<

$(OUT)/python.wasm: modules.o
	clang -O2 -o $@ $< $(PACKAGES:%=@%/options) $(KIT)/*.o $(KIT)/*.a @$(KIT)/options -Wl,--fatal-warnings
