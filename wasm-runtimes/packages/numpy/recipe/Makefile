# Compiles numpy for WASI with Debian's clang. ../../link/recipe/Makefile links it with CPython.
#
# It runs in a folder that holds `debian` (the unpacked toolchain), `wheel` (the installed one), `sources`,
# `base` (CPython's entry), `recipe`, `include` and `c`, with RUNG_WORK naming that folder
# and its `bin` first on the PATH. The results go to ../out.

OUT := ../out
KIT := base/kit
CORE := source/numpy/_core
RANDOM := source/numpy/random
PACKAGES := usr/local/lib/python3.13/dist-packages

.PHONY: unpack translate compile install
.DELETE_ON_ERROR:

include recipe/tools.mk

unpack:
	mkdir source
	tar -xf sources/numpy-*.tar.gz -C source --strip-components=1 --no-same-owner \
	    --wildcards --no-wildcards-match-slash '*/numpy'
	python3.13 recipe/generate.py source/numpy wheel/$(PACKAGES)/numpy
	python3.13 recipe/mend.py source/numpy
	python3.13 recipe/widen.py source/numpy

# numpy.random is written in Cython, whose buffers must know that an `l` has 8 bytes.
TRANSLATED := $(patsubst %.pyx,%.c,$(wildcard $(RANDOM)/*.pyx))
translate: $(TRANSLATED)
%.c: %.pyx
	cd source && python3.13 -m cython -3 --fast-fail $(<:source/%=%)
	sed -i -E "/case 'l': case 'L': return sizeof/s/long/longlong/g; s/\(longlong\)/(long long)/" $@

UNUSED := %_tests.c %_tests.dispatch.c %/common/python_xerbla.c %/arm64_exports.c %/ieee754.cpp \
    $(CORE)/src/npysort/%.dispatch.cpp %/lapack_litemodule.c %/splitmix64.c %-benchmark.c %-test-data-gen.c \
    %.orig.c %/randomkit.c
FOLDERS := $(addprefix $(CORE)/src/,common multiarray multiarray/* npymath npysort umath) \
    $(addprefix source/numpy/,fft linalg linalg/lapack_lite) $(RANDOM)/src/* c
SOURCES := $(filter-out $(UNUSED),$(wildcard $(FOLDERS:=/*.c) $(FOLDERS:=/*.cpp))) $(TRANSLATED)
OBJECTS := $(SOURCES:=.o)
# numpy reads the floating-point flags after these have run. See flags.py.
FLAGGED := $(filter $(addprefix $(CORE)/src/,umath/% npymath/% multiarray/arraytypes.% multiarray/lowlevel%) \
    source/numpy/fft/% %/umath_linalg.cpp.o,$(OBJECTS))

OPTIMISE := -O2 -msimd128
CFLAGS = $(OPTIMISE) -DNDEBUG -DNPY_DISABLE_OPTIMIZATION -fno-strict-aliasing -ffp-contract=off \
    -Werror=incompatible-pointer-types -Wno-macro-redefined -Iinclude -isystem $(KIT)/include -include prelude.h \
    $(addprefix -I$(CORE)/,. include src/common src/npymath)
$(CORE)/%.o: CFLAGS += -DNPY_INTERNAL_BUILD -DHAVE_NPY_CONFIG_H -DHAVE_CBLAS \
    $(addprefix -I$(CORE)/src/,multiarray multiarray/stringdtype umath highway)
$(RANDOM)/%.o: CFLAGS += -DNPY_NO_DEPRECATED_API=0 -I$(RANDOM) -I$(RANDOM)/src
$(TRANSLATED:=.o): OPTIMISE := -O1
c/%.o: CFLAGS += -Wall
# A throw compiles, and climbs: see c/limits.c.
%.cpp.o: CFLAGS += -std=c++17 -fno-rtti -fignore-exceptions -nostdinc++ \
    -I debian/usr/lib/llvm-19/include/wasm32-wasi/c++/v1

compile: $(OBJECTS)
$(filter-out $(FLAGGED),$(OBJECTS)): %.o: %
	clang $(CFLAGS) -c -o $@ $<
$(FLAGGED): %.o: %
	clang $(CFLAGS) -include checked.h -fmath-errno -S -emit-llvm -Xclang -disable-llvm-passes -o $<.ll $<
	python3.13 recipe/flags.py $<.ll
	clang $(OPTIMISE) -c -o $@ $<.ll
	rm $<.ll

install: $(OUT)/options $(OUT)/modules.def $(OUT)/root

$(OUT)/options: $(OBJECTS)
	mkdir $(OUT)/objects
	@cp --parents $^ $(OUT)/objects
	@echo $(addprefix packages/numpy/objects/,$^) -lc++ -lc++abi > $@

$(OUT)/modules.def: c/modules.def
	cp $< $@

# The locked wheel's files, as the guest image has them. A native module that is not built in stays as a name, and climbs.
$(OUT)/root:
	mkdir -p $@/$(PACKAGES)
	cp -r wheel/$(PACKAGES)/numpy wheel/$(PACKAGES)/numpy-*-info $@/$(PACKAGES)
	cd $@/$(PACKAGES)/numpy && rm -rf f2py _core/include _core/lib random/lib random/_examples
	find $@/$(PACKAGES) \( -name tests -o -name __pycache__ -o -name '*.pyi' \) -prune -exec rm -r {} +
	@# `numpy.testing` imports it.
	cd wheel && cp --parents $(PACKAGES)/numpy/_core/tests/_natype.py $(abspath $@)
	find $@/$(PACKAGES) -name '*.so' -exec truncate --size=0 {} +
	python3.13 -m compileall -q --invalidation-mode unchecked-hash -s $@ -p / $@/$(PACKAGES)
