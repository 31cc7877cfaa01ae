# Puts the toolchain's programs in `bin`. Each Makefile of the shell includes it.
#
# A Makefile runs in a work folder, with RUNG_WORK naming that folder and its `bin` first on the
# PATH. The folder holds `debian` (the unpacked toolchain), `sources`, `shared`, `libc` (the C
# library's entry) and the package's own files. The results go to ../out.

OUT := ../out
# A Makefile may name more programs of Debian's /usr/bin, before it includes this file.
PROGRAMS += clang wasm-ld llvm-ar llvm-ranlib llvm-nm wasm-merge wasm-opt python3.13

# For a `configure` script. `cc` stays the host's compiler.
CROSS_TOOLS := CC=wasm-cc AR=llvm-ar RANLIB=llvm-ranlib NM=llvm-nm

MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.PHONY: tools

export PYTHONPATH := $(RUNG_WORK)/shared

# $(call unpack_debian,NAME) unpacks a source package into the folder NAME, with Debian's patches.
unpack_debian = sh shared/unpack.sh $(1)

tools:
	mkdir -p bin
	chmod +x shared/tool.sh shared/cc.sh shared/finish.sh
	for tool in $(PROGRAMS); do ln -sf ../shared/tool.sh bin/$$tool; done
	ln -sf ../shared/cc.sh bin/wasm-cc
	ln -sf ../shared/finish.sh bin/wasm-finish
