# Builds CPython for WASI from Debian's sources, with Debian's clang.
#
# It runs in a folder that holds `debian` (the unpacked toolchain), `sources`, `recipe`, `profile` and `c`,
# with RUNG_WORK naming that folder and its `bin` first on the PATH. The results go to ../out.

OUT := ../out
PYTHON := python3.13
CFLAGS := -O2 -DNDEBUG
ARCHIVES := lib/libz.a lib/libbz2.a lib/liblzma.a lib/libsqlite3.a

.PHONY: unpack configure compile link
.DELETE_ON_ERROR:

unpack: $(addsuffix /debian,$(PYTHON) sqlite3 zlib bzip2 xz-utils) include/errno.h include/hooks.h
configure: $(PYTHON)/Makefile $(ARCHIVES)
compile: $(PYTHON)/libpython3.13.a
link: $(OUT)/python.wasm $(OUT)/root $(OUT)/suite $(OUT)/licenses

%/debian:
	sh recipe/unpack.sh $*

bin/clang:
	mkdir -p bin include lib
	cd debian/usr/lib/llvm-19/lib/clang/19/lib && \
	    install -D wasi/libclang_rt.builtins-wasm32.a wasm32-unknown-wasip1/libclang_rt.builtins.a
	chmod +x recipe/tool.sh
	for tool in clang wasm-ld-19 llvm-ar llvm-profdata python3.13 tclsh; do ln -s ../recipe/tool.sh bin/$$tool; done

include/errno.h: | bin/clang
	python3.13 recipe/linux_errno.py debian/usr/include/wasm32-wasi/__errno_values.h > $@

include/hooks.h: | bin/clang
	cp recipe/hooks.h $@

# The libraries under the standard library.

# $(call archive,FOLDER,SOURCES,FLAGS)
archive = cd $(1) && clang $(CFLAGS) $(3) -c $(2) && llvm-ar rcs ../$@ *.o

lib/libz.a:
	$(call archive,zlib,adler32.c compress.c crc32.c deflate.c inf*.c trees.c uncompr.c zutil.c)

lib/libbz2.a:
	$(call archive,bzip2,blocksort.c bzlib.c compress.c crctable.c decompress.c huffman.c randtable.c,-DBZ_NO_STDIO)

LZMA_FILTERS := LZMA1 LZMA2 DELTA X86 POWERPC IA64 ARM ARMTHUMB ARM64 SPARC RISCV
LZMA_HAS := STDBOOL_H STDINT_H INTTYPES_H ENCODERS DECODERS LZIP_DECODER \
    $(addprefix CHECK_,CRC32 CRC64 SHA256) $(addprefix MF_,HC3 HC4 BT2 BT3 BT4) \
    $(addprefix ENCODER_,$(LZMA_FILTERS)) $(addprefix DECODER_,$(LZMA_FILTERS))
LZMA_SOURCES = $$(find src/liblzma -name '*.c' | grep -vE '_mt|_small|tablegen|cputhreads|physmem|outqueue')
LZMA_FOLDERS := ../common api common check lz rangecoder lzma delta simple
lib/liblzma.a:
	$(call archive,xz-utils,$(LZMA_SOURCES),$(LZMA_HAS:%=-DHAVE_%) $(LZMA_FOLDERS:%=-Isrc/liblzma/%))

# Debian's options, less threads and loadable extensions.
SQLITE_FLAGS := $(addprefix -DSQLITE_,SECURE_DELETE SOUNDEX ALLOW_ROWID_IN_VIEW USE_URI \
    LIKE_DOESNT_MATCH_BLOBS STRICT_SUBTYPE MAX_VARIABLE_NUMBER=250000 THREADSAFE=0 \
    $(addprefix ENABLE_,COLUMN_METADATA FTS3 FTS3_PARENTHESIS FTS4 FTS5 RTREE MATH_FUNCTIONS \
    DBSTAT_VTAB DBPAGE_VTAB STMTVTAB UPDATE_DELETE_LIMIT))
sqlite3/one/sqlite3.c:
	mkdir sqlite3/one
	$(MAKE) -j1 -C sqlite3/one -f ../main.mk TOP=.. BCC=cc OPTS='$(SQLITE_FLAGS)' sqlite3.c

# On WASI it would have one lock for a whole file. `unix` has them as on Linux, among the connections
# of one process, and asks the system only for locks that c/files.c grants.
lib/libsqlite3.a: sqlite3/one/sqlite3.c
	cd sqlite3/one && python3.13 ../../recipe/adapt_sqlite.py
	cd sqlite3/one && clang $(CFLAGS) $(SQLITE_FLAGS) -DSQLITE_DEFAULT_UNIX_VFS='"unix"' \
	    -Dfcntl=rung_fcntl -D_WASI_EMULATED_MMAN -include sys/mman.h -c sqlite3.c
	llvm-ar rcs $@ sqlite3/one/sqlite3.o

# The interpreter.

$(PYTHON)/Makefile: sqlite3/one/sqlite3.c
	cp zlib/zlib.h zlib/zconf.h bzip2/bzlib.h sqlite3/one/sqlite3.h include
	cp -r xz-utils/src/liblzma/api/lzma* include
	install -D recipe/stat.h include/sys/stat.h
	cd $(PYTHON) && for edits in adapt widen_hashes quicken; do python3.13 ../recipe/$$edits.py || exit; done
	cd $(PYTHON) && CONFIG_SITE=../recipe/config.site ./configure --quiet \
	    --host=wasm32-unknown-wasi --build=x86_64-pc-linux-gnu --prefix=/usr \
	    --with-build-python=python3.13 --with-pymalloc --without-mimalloc --without-ensurepip \
	    --with-hash-algorithm=siphash13 --with-pkg-config=no --disable-test-modules --disable-ipv6 \
	    CC=clang AR=llvm-ar READELF=true OPT='$(CFLAGS)'

PYTHON_ARCHIVES := libpython3.13.a Modules/_decimal/libmpdec/libmpdec.a Modules/expat/libexpat.a \
    Modules/_hacl/libHacl_Hash_SHA2.a
# Calls are dear in wasm, and indirect ones more so. A profile lets clang inline both where they are
# hot, across files. Without one, the engine is built to record it.
GUIDE := -mllvm -pgo-instr-memop=false
ifeq ($(file < profile/counts.txt),)
GUIDE += -fprofile-generate -mllvm -enable-name-compression=false
COUNTERS := $(RUNG_WORK)/profile/counters.c
else
GUIDE += -fprofile-use=$(RUNG_WORK)/counts.profdata -Werror=profile-instr-unprofiled -flto=thin
$(PYTHON)/libpython3.13.a: counts.profdata
endif
counts.profdata:
	tr ' ' '\n' < profile/counts.txt > counts.proftext
	llvm-profdata merge --output=$@ counts.proftext

$(PYTHON)/libpython3.13.a:
	$(MAKE) -C $(PYTHON) $(PYTHON_ARCHIVES) EXTRA_CFLAGS='$(GUIDE)'

# All that another engine needs to link CPython with more modules: headers, objects, archives, and
# the linker's options in a file. The stack comes first in memory, so that overflowing it traps.
KIT := $(OUT)/kit
WRAPPED := PyTraceBack_Here fstat stat lstat fstatat chmod fchmod fchmodat open openat mkdir mkdirat \
    futimens utimensat truncate lseek mktime gmtime_r malloc calloc realloc aligned_alloc posix_memalign
$(KIT): $(wildcard c/*)
	mkdir -p $@
	cp -r $(PYTHON)/Include $@/include
	cp -r $(PYTHON)/pyconfig.h include/errno.h include/hooks.h include/sys $@/include
	cp $(PYTHON_ARCHIVES:%=$(PYTHON)/%) $(ARCHIVES) $@
	cd $@ && clang $(CFLAGS) -Wall -I$(RUNG_WORK)/$(PYTHON) -I$(RUNG_WORK)/$(PYTHON)/Include \
	    -I$(RUNG_WORK)/$(PYTHON)/Include/internal -c $(RUNG_WORK)/c/*.c $(COUNTERS)
	echo -ldl $(addprefix -lwasi-emulated-,signal getpid process-clocks) -mexec-model=reactor \
	    -Wl,--stack-first,-z,stack-size=8388608,--strip-debug,--export=rung_interrupt_words \
	    $(WRAPPED:%=-Wl,--wrap=%) > $@/options

$(OUT)/python.wasm: $(KIT)
	clang $(CFLAGS) -o $@ $(KIT)/*.o $(KIT)/*.a @$(KIT)/options

# What the interpreter sees of a file system: the guest image's own files, at the same paths.
$(OUT)/root:
	mkdir -p $@/usr/lib/rung $@/usr/share
	cp -r debian/usr/lib/python3.13 $@/usr/lib
	cd $@/usr/lib/python3.13 && rm -rf test sitecustomize.py EXTERNALLY-MANAGED lib-dynload/* config-*
	find $@ -name __pycache__ -prune -exec rm -r {} +
	cp -r debian/usr/share/zoneinfo $@/usr/share
	rm -f $@/usr/share/zoneinfo/localtime
	install -D -m 644 debian/etc/mime.types $@/etc/mime.types
	python3.13 -m compileall -q --invalidation-mode unchecked-hash -s $@ -p / $@/usr/lib/python3.13
	python3.13 recipe/describe_linux.py > $@/usr/lib/rung/linux.txt

# The terms of all that the engine and its files are made from.
$(OUT)/licenses:
	mkdir $@
	cp $(PYTHON)/Doc/license.rst $@/cpython
	for it in $(PYTHON) sqlite3 zlib bzip2 xz-utils; do cp $$it/debian/copyright $@/$$it || exit; done
	for it in wasi-libc libclang-rt-19-dev-wasm32 tzdata media-types; do \
	    cp debian/usr/share/doc/$$it/copyright $@/$$it || exit; done

# CPython's own tests, with which the tiers are compared.
$(OUT)/suite:
	mkdir $@
	cp -r $(PYTHON)/Lib/test $@
	python3.13 -m compileall -q --invalidation-mode unchecked-hash -s $@ -p /suite $@/test/support
