# Builds file. It reads the image's own table of formats.

MODULE := file
SOURCES := file
OBJECTS := $(patsubst %,file/src/%.o,apprentice ascmagic buffer cdf cdf_time compress der encoding file \
    fmtcheck fsmagic funcs is_csv is_json is_simh is_tar magic print readcdf readelf softmagic)
CFLAGS := -O2 -include file/config.h -include rung.h -DHAVE_CONFIG_H -DHOWMANY=0x18000 -Ifile -Ifile/src \
    '-DMAGIC="/etc/magic:/usr/share/misc/magic"'

include shared/program.mk

# Each of these would climb. file has another way for all but fork, which only -z needs.
LACKING := fork fork_works mmap mmap_fixed_mapped uselocale
configure:
	cd file && CONFIG_SITE=$(RUNG_WORK)/libc/config.site ./configure --quiet --no-create \
	    --build=x86_64-build-linux-gnu --host=x86_64-pc-linux-gnu --disable-shared \
	    --disable-dependency-tracking $(patsubst %,--disable-%,bzlib libseccomp lrziplib lzlib xzlib zlib zstdlib) \
	    $(CROSS_TOOLS) $(LACKING:%=ac_cv_func_%=no)
	cd file && ./config.status --quiet config.h src/Makefile
	$(MAKE) -s -C file/src -o Makefile magic.h
