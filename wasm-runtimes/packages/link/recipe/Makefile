# Links CPython with the C++ runtime, whose entry is `cxx`, and with each entry in `packages`.

include shared/tools.mk

PACKAGES := $(sort $(wildcard packages/*))
OBJECTS := $(addsuffix .o,$(wildcard c/*.c c/*.cpp c/*.s))
CFLAGS := -O2 -Wall -I. -Ishared/include -isystem $(KIT)/include
LIBRARIES := cxx/libc++.a -nodefaultlibs -lsetjmp -lc \
    debian/usr/lib/llvm-22/lib/clang/22/lib/wasi/libclang_rt.builtins-wasm32.a

compile: $(OBJECTS)
%.c.o: %.c
	clang $(CFLAGS) -c -o $@ $<
%.cpp.o: %.cpp
	clang++ $(CFLAGS) -c -o $@ $<
%.s.o: %.s
	clang -mexception-handling -c -o $@ $<
c/copies.c.o: CFLAGS += -fno-builtin -msimd128 -mbulk-memory -mbulk-memory-opt

c/modules.c.o: modules.def
modules.def: $(PACKAGES:=/modules.def)
	cat $^ > $@

# Only CPython is bitcode. The packages are finished objects, so LTO cannot disturb their exceptions.
# A warning is fatal, since one about a function's type stands for a trap at run time.
install: $(OUT)/python.wasm
$(OUT)/python.wasm: $(OBJECTS) $(PACKAGES:=/options) cxx/libc++.a
	clang -O2 -o $@ $(OBJECTS) $(PACKAGES:%=@%/options) $(KIT)/*.o $(KIT)/*.a @$(KIT)/options \
	    $(LIBRARIES) -Wl,--wrap=__cxa_throw,--fatal-warnings,--error-limit=0 $(LDFLAGS)

install: $(OUT)/licenses
$(OUT)/licenses:
	mkdir $@
	for it in cxx $(PACKAGES); do cp -r $$it/licenses $@/$${it##*/} || exit; done
