# The rules for a package of one program, which is compiled without its own build system.
#
# Its Makefile gives `configure`, and sets these before it includes this file:
#   MODULE          the name of the module
#   SOURCES         Debian's source packages, each of which is unpacked into a folder of its name
#   OBJECTS         the object files, each beside its C file
#   CFLAGS, LDFLAGS
#   FORKS_THROUGH   the functions whose calls through a pointer may lead to fork
#   REWRITE         any options of a wasm-opt run that comes before Asyncify

include shared/tools.mk

.PHONY: unpack configure install

unpack:
	for source in $(SOURCES); do $(call unpack_debian,$$source) || exit; done
	$(if $(wildcard recipe/mend.py),python3.13 recipe/mend.py)

# A cast of a number that is too large then gives the type's least value, as on x86-64.
%.o: %.c
	wasm-cc -std=gnu17 -w -mno-nontrapping-fptoint $(CFLAGS) -c -o $@ $<

# clang makes a function of that name, which traps, for a direct call with the wrong signature.
linked.wasm: $(OBJECTS) libc/lib/libc.a
	wasm-cc $(LDFLAGS) -o $@ $(OBJECTS)
	! grep -ao '[[:alnum:]_]*_bitcast_invalid' $@
	$(if $(REWRITE),wasm-opt --debuginfo --no-validation $(REWRITE) -o $@ $@)

unwinding.wasm: linked.wasm
	sh unwind/asyncify.sh $< $@ $(FORKS_THROUGH)

install: unwinding.wasm
	wasm-finish $< $(OUT)/$(MODULE).wasm
	for source in $(SOURCES); do install -D -m 644 $$source/debian/copyright $(OUT)/licenses/$$source; done

# Compiles a generator for the host.
HOST_CC := cc -std=gnu17 -w
