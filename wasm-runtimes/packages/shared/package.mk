# The flags and rules of a native package. Its Makefile includes this first, and install.mk last.

include shared/tools.mk

# Where pip installs, below `wheel` and below the entry's `root`.
SITE := usr/local/lib/python3.13/dist-packages

# $(call unpack_sdist,NAME,FOLDER,PATTERNS) unpacks sources/NAME-*.tar.gz, or its parts that match.
unpack_sdist = mkdir -p $(2) && tar -xf sources/$(1)-*.tar.gz -C $(2) --strip-components=1 \
    --no-same-owner --wildcards --no-wildcards-match-slash $(patsubst %,'*/%',$(3))
# $(call unpack_debian,NAME) unpacks a source package of the row into the folder NAME, with its patches.
unpack_debian = sh shared/unpack.sh $(1)

OPTIMISE := -O2
# wasm checks a function's type at each indirect call, and has no slack for an argument's width.
WARNINGS := -Werror=incompatible-pointer-types -Werror=implicit-function-declaration \
    -Werror=int-conversion -Wno-macro-redefined
# For C and C++ alike. x86-64 Linux contracts no products and sums either.
CFLAGS = $(OPTIMISE) $(WARNINGS) -DNDEBUG -fno-strict-aliasing -ffp-contract=off -MMD -MP \
    -Iinclude -Ishared/include -isystem $(KIT)/include
CXXFLAGS = -std=c++17
c/%.o: WARNINGS += -Wall
# For code that converts a job's floats to integers unchecked. See ../link/c/casts.c.
CHECKED_CASTS := -fsanitize=float-cast-overflow -fsanitize-minimal-runtime -fno-sanitize-recover=all

%.c.o: %.c
	clang $(CFLAGS) -c -o $@ $<
%.cpp.o: %.cpp
	clang++ $(CFLAGS) $(CXXFLAGS) -c -o $@ $<

# pybind11's headers. Its inline functions are merged in the link, so all packages use one release.
PYBIND11 := -isystem tools/pybind11/include

# Cython runs in CYTHON_ROOT, so that tracebacks name the files as the wheel's do.
CYTHON_ROOT := source
CYTHON_FLAGS := -3
define cythonize
cd $(CYTHON_ROOT) && python3.13 -m cython --fast-fail $(CYTHON_FLAGS) $(1) \
    -o $(@:$(CYTHON_ROOT)/%=%) $(<:$(CYTHON_ROOT)/%=%)
python3.13 shared/mend_cython.py $@
endef
%.c: %.pyx
	$(call cythonize)
%.cpp: %.pyx
	$(call cythonize,--cplus)
.SECONDARY:
