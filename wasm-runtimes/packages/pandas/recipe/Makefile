# Compiles pandas' native modules for WASI, with the integers of x86-64 Linux.

include shared/package.mk
NAME := pandas
LIBS := source/pandas/_libs
NUMPY := packages/numpy

unpack:
	$(call unpack_sdist,pandas,source,pandas/__init__.py pandas/_libs LICENSES)
	python3.13 recipe/mend.py $(LIBS)

# Cython's memoryviews are compiled once, as a module that the others import.
UTILITY := $(LIBS)/_cyutility.c
WRITTEN := $(wildcard $(addsuffix /*.pyx,$(LIBS) $(LIBS)/tslibs $(LIBS)/window))
TRANSLATED := $(UTILITY) $(patsubst %/aggregations.c,%/aggregations.cpp,$(WRITTEN:.pyx=.c))

# Cython reads numpy's declarations as the wheel has them, and translate.py widens what it writes.
CYTHON_FLAGS := -3 --fast-fail -X always_allow_keywords=true,emit_code_comments=false \
    -I ../include -I ../$(NUMPY)/root/$(SITE)
TRANSLATE = cd source && python3.13 ../recipe/translate.py $(@:source/%=%) $(CYTHON_FLAGS)
cythonize = $(TRANSLATE) $(1) --shared pandas._libs._cyutility -o $(@:source/%=%) $(<:source/%=%)

translate: $(TRANSLATED)
$(UTILITY):
	$(TRANSLATE) --generate-shared $(@:source/%=%)

DATETIME := $(wildcard $(LIBS)/src/datetime/*.c $(LIBS)/src/vendored/numpy/datetime/*.c)
PARSER := $(wildcard $(LIBS)/src/parser/*.c)
JSON := $(wildcard $(LIBS)/src/vendored/ujson/*/*.c)
SOURCES := $(TRANSLATED) $(DATETIME) $(PARSER) $(JSON) $(wildcard c/*.c)

# The modules whose loops run over whole columns.
HOT := $(patsubst %,$(LIBS)/%.c,algos groupby hashtable join parsers) $(DATETIME) $(PARSER)
OPTIMISE := -Os
$(HOT:=.o): OPTIMISE := -O2

# Sums wrap, as gcc's do in the wheel. A `Py_hash_t` is aligned as a pointer is, which wasm allows.
CFLAGS += -fwrapv -Wno-align-mismatch $(CHECKED_CASTS) \
    -DNPY_NO_DEPRECATED_API=0 -DNPY_TARGET_VERSION=NPY_1_21_API_VERSION \
    -I$(LIBS)/include -isystem $(NUMPY)/include -include prelude.h
$(TRANSLATED:=.o): CFLAGS += -include references.h

# pandas has copies of these from numpy, under numpy's names.
COPIED := add_minutes_to_datetimestruct cmp_npy_datetimestruct days_per_month_table \
    get_datetime_iso_8601_strlen get_datetime_metadata_from_dtype get_datetimestruct_days \
    is_leapyear make_iso_8601_datetime parse_iso_8601_datetime
$(DATETIME:=.o): CFLAGS += $(foreach it,$(COPIED),-D$(it)=pandas_$(it)) -include multiply.h

MODULES := $(subst /,.,$(basename $(TRANSLATED:source/%=%))) \
    $(addprefix pandas._libs.,json pandas_datetime pandas_parser)
LICENSES := $(wildcard source/LICENSES/*)
# An import finds a native module by its file, and the wheel has none for this one.
FINISH_ROOT := touch $(OUT)/root/$(SITE)/pandas/_libs/_cyutility.cpython-313-x86_64-linux-gnu.so
include shared/install.mk
