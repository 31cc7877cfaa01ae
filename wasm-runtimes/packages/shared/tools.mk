# Puts the toolchain's programs in `bin`. Each Makefile of the pack includes it.
#
# A Makefile runs in a work folder, with RUNG_WORK naming that folder and its `bin` first on the
# PATH. docs/pack-build.md lists what the folder holds. The results go to ../out.

OUT := ../out
KIT := base/kit
# A Makefile may name more programs of Debian's /usr/bin, before it includes this file.
PROGRAMS += clang clang++ wasm-ld wasm-ld-22 llvm-ar llvm-nm python3.13

MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.PHONY: tools unpack translate compile install
unpack translate compile install:

export PYTHONPATH := $(RUNG_WORK)/shared:$(RUNG_WORK)/tools
# The code generators then write the same files each time.
export PYTHONHASHSEED := 0

tools:
	mkdir -p bin
	chmod +x shared/tool.sh
	for tool in $(PROGRAMS); do ln -sf ../shared/tool.sh bin/$$tool; done

# The wheels of recipe/tools.txt.
.PHONY: unzip-tools
unzip-tools:
	for wheel in tool-wheels/*.whl; do python3.13 -m zipfile --extract $$wheel tools || exit; done
