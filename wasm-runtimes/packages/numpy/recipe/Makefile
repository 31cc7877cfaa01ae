# Compiles numpy. Its entry also has `include`, with the headers and Cython declarations that other
# packages compile against.

include shared/package.mk

NAME := numpy
CORE := source/numpy/_core
RANDOM := source/numpy/random
LINALG := source/numpy/linalg
CORE_FOLDERS := $(addprefix $(CORE)/src/,common multiarray multiarray/* npymath npysort umath)

# LAPACK is not widened, since its integers have 32 bits.
WIDENED := source/numpy $(CORE) $(CORE_FOLDERS) $(addprefix $(CORE)/include/,numpy numpy/random) \
    $(LINALG) $(RANDOM) $(RANDOM)/include $(RANDOM)/src/*
unpack:
	$(call unpack_sdist,numpy,source,numpy)
	python3.13 recipe/generate.py source/numpy wheel/$(SITE)/numpy
	python3.13 recipe/mend.py source/numpy
	python3.13 shared/widen.py $(WIDENED:=/*.*)

TRANSLATED := $(patsubst %.pyx,%.c,$(wildcard $(RANDOM)/*.pyx))
translate: $(TRANSLATED)

UNUSED := %_tests.c %_tests.dispatch.c %/common/python_xerbla.c %/arm64_exports.c %/ieee754.cpp \
    $(CORE)/src/npysort/%.dispatch.cpp %/lapack_litemodule.c %/f2c_s_lapack.c %/f2c_c_lapack.c \
    %/splitmix64.c %-benchmark.c %-test-data-gen.c %.orig.c %/randomkit.c
FOLDERS := $(CORE_FOLDERS) source/numpy/fft $(LINALG) $(LINALG)/lapack_lite $(RANDOM)/src/* c
SOURCES := $(filter-out $(UNUSED),$(wildcard $(FOLDERS:=/*.c) $(FOLDERS:=/*.cpp))) $(TRANSLATED)

OPTIMISE := -O2 -msimd128
CFLAGS += -DNPY_DISABLE_OPTIMIZATION -include prelude.h \
    $(addprefix -I$(CORE)/,. include src/common src/npymath)
$(CORE)/%.o: CFLAGS += -DNPY_INTERNAL_BUILD -DHAVE_NPY_CONFIG_H -DHAVE_CBLAS \
    $(addprefix -I$(CORE)/src/,multiarray multiarray/stringdtype umath highway)
$(RANDOM)/%.o: CFLAGS += -DNPY_NO_DEPRECATED_API=0 -I$(RANDOM) -I$(RANDOM)/src
$(TRANSLATED:=.o): OPTIMISE := -O1 -DCYTHON_CLINE_IN_TRACEBACK=0

# These use numpy's SSE loops. See include/sse.h.
VECTORISED := multiarray/argfunc \
    $(addprefix umath/loops_,arithm_fp comparison logical minmax unary_fp_le)
$(VECTORISED:%=$(CORE)/src/%.dispatch.c.o): CFLAGS += -isystem debian/usr/include/simde -include sse.h

# numpy reads the floating-point flags after these have run. See flags.py.
FLAGGED := $(addprefix $(CORE)/src/,umath/% npymath/% multiarray/arraytypes.% multiarray/lowlevel%) \
    source/numpy/fft/% %/umath_linalg.cpp
COMPILER = $(if $(filter %.cpp,$<),clang++ $(CXXFLAGS),clang)
$(addsuffix .o,$(filter $(FLAGGED),$(SOURCES))): %.o: %
	$(COMPILER) $(CFLAGS) -MT $@ -include checked.h -fmath-errno \
	    -S -emit-llvm -Xclang -disable-llvm-passes -o $<.ll $<
	python3.13 recipe/flags.py $<.ll
	$(COMPILER) $(OPTIMISE) -c -o $@ $<.ll
	rm $<.ll

MODULES := numpy._core._multiarray_umath=rung_create_numpy_core numpy.fft._pocketfft_umath \
    numpy.linalg._umath_linalg $(subst /,.,$(TRANSLATED:source/%.c=%))
LICENSES := $(LINALG)/lapack_lite/LICENSE.txt source/numpy/fft/pocketfft/LICENSE.md \
    $(RANDOM)/LICENSE.md debian/usr/share/doc/libsimde-dev/copyright
# Of the core's tests, `numpy.testing` imports one file. The module with which the image turns off
# numpy's x86 sorts has nothing to do here.
FINISH_ROOT := cd $(OUT)/root/$(SITE)/numpy && touch _distributor_init_local.py && \
    find _core/tests -mindepth 1 ! -name _natype.py -delete

install: $(OUT)/include
$(OUT)/include: recipe/mend.py include/_numpyconfig.h
	rm -rf $@
	mkdir -p $@
	cp -r $(CORE)/include/numpy $@
	cp $(CORE)/__*_api.h source/numpy/__init__*.pxd include/_numpyconfig.h $@/numpy

include shared/install.mk
