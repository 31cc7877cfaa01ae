# Builds QuickJS-ng for WASI from Debian's source, with Debian's clang.
#
# It runs in a folder that holds `debian` (the unpacked toolchain), `sources`, `recipe` and `c`,
# with RUNG_WORK naming that folder and its `bin` first on the PATH. The result goes to ../out.

CFLAGS := -O2 -DNDEBUG -D_GNU_SOURCE -funsigned-char -Iquickjs
OBJECTS := $(addsuffix .o,$(addprefix c/,engine files main messages numbers) \
    $(addprefix quickjs/,cutils libbf libregexp libunicode))

.PHONY: unpack link
.DELETE_ON_ERROR:

unpack:
	mkdir bin quickjs
	tar -xf sources/*.orig.tar.* -C quickjs --strip-components=3 --no-same-owner --wildcards '*/src/quickjs/*'
	sed -E -i -f recipe/hooks.sed -f recipe/corrections.sed quickjs/quickjs.c quickjs/libregexp.c
	cd debian/usr/lib/llvm-19/lib/clang/19/lib && \
	    install -D wasi/libclang_rt.builtins-wasm32.a wasm32-unknown-wasip1/libclang_rt.builtins.a
	chmod +x recipe/tool.sh
	for tool in clang wasm-ld-19; do ln -s ../recipe/tool.sh bin/$$tool; done

%.o: %.c
	clang $(CFLAGS) -c -o $@ $<

# The stack comes first in memory, so that overflowing it traps.
link: $(OBJECTS)
	mkdir ../out/licenses
	sed "/\*\//q" quickjs/quickjs.c > ../out/licenses/quickjs-ng
	clang -o ../out/quickjs.wasm $^ -mexec-model=reactor \
	    -Wl,--stack-first,-z,stack-size=8388608,--strip-debug,--export=rung_interrupt_words
