# Compiles Pillow with Debian's libjpeg-turbo and FreeType, and with CPython's zlib.
#
# matplotlib draws its text with this FreeType too, whose headers go to $(OUT)/include/freetype2.

include shared/package.mk
NAME := pillow

unpack:
	$(call unpack_sdist,pillow,source,src PKG-INFO)
	$(call unpack_debian,libjpeg-turbo)
	$(call unpack_debian,freetype)
	cp libjpeg-turbo/jversion.h.in libjpeg-turbo/jversion.h
	install -D -m 644 -t zlib debian/usr/include/zlib.h debian/usr/include/zconf.h
	python3.13 recipe/mend.py source/src
	python3.13 recipe/mend_jpeg.py libjpeg-turbo
	python3.13 recipe/mend_freetype.py freetype

# Each of these is empty without a library that is not here. rung_pillow has their stand-ins.
UNUSED := %/Dib.c %/Jpeg2KDecode.c %/Jpeg2KEncode.c %/QuantPngQuant.c %/TiffDecode.c
NATIVE := _imaging _imagingft _imagingmath _imagingmorph
PILLOW := $(patsubst %,source/src/%.c,$(NATIVE) decode encode map outline path) \
    $(filter-out $(UNUSED),$(wildcard source/src/libImaging/*.c))

JPEG := $(patsubst %,libjpeg-turbo/j%.c,aricom comapi error memmgr memnobs quant1 quant2 utils \
    $(addprefix c,apimin apistd coefct color dctmgr huff init mainct marker master param phuff prepct sample) \
    $(addprefix d,apimin apistd arith coefct color dctmgr huff input mainct marker master merge phuff \
    postct sample) fdctint idctint idctred simd_none)

FREETYPE := freetype/builds/unix/ftsystem.c \
    $(patsubst %,freetype/src/base/ft%.c,base bbox bitmap debug glyph init mm stroke type1) \
    $(foreach it,autofit cff psaux pshinter psnames raster sfnt smooth truetype,freetype/src/$(it)/$(it).c)

SOURCES := $(PILLOW) $(JPEG) $(FREETYPE) c/limits.c
CFLAGS += -fwrapv -include prelude.h -Ifreetype/include -Ilibjpeg-turbo

VERSION = $(shell sed -n 's/^Version: //p' source/PKG-INFO)
source/%.o: CFLAGS += -DHAVE_LIBJPEG -DHAVE_LIBZ -DPILLOW_VERSION='"$(VERSION)"' -Izlib $(CHECKED_CASTS)
source/src/%.o: OPTIMISE := -Os
source/src/libImaging/%.o libjpeg-turbo/%.o: OPTIMISE := -O2 -msimd128

freetype/%.o: CFLAGS += -DFT2_BUILD_LIBRARY '-DFT_CONFIG_MODULES_H=<freetype_modules.h>' \
    -DHAVE_FCNTL_H -DHAVE_UNISTD_H
freetype/%.o: OPTIMISE := -Os
freetype/src/autofit/%.o freetype/src/smooth/%.o freetype/src/base/ftbase.c.o: OPTIMISE := -O2

MODULES := $(NATIVE:%=PIL.%)
LICENSES := libjpeg-turbo/debian/copyright libjpeg-turbo/README.ijg freetype/debian/copyright \
    freetype/docs/FTL.TXT
include shared/install.mk

install: $(OUT)/include
$(OUT)/include:
	mkdir $@
	cp -r freetype/include $@/freetype2
