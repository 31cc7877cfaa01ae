# Builds the shell's C library: musl for wasm64, with x86-64 Linux's system calls and glibc's answers.
#
# The entry gets `include`, `lib`, `config.site` and `licenses`.

include shared/tools.mk

.PHONY: unpack configure install
unpack: musl/mended gnu/regex.c
configure: $(OUT)/include
install: $(OUT)/lib/checked $(OUT)/licenses

# musl.

# What a process here cannot do, or what c/ does in its own way.
OMITTED := aio complex conf/sysconf.c crypt ipc ldso malloc/mallocng malloc/oldmalloc mq regex/reg* regex/tre* setjmp \
    env/__init_tls.c env/__libc_start_main.c env/__reset_tls.c env/__stack_chk_fail.c \
    internal/vdso.c internal/version.c linux/clone.c linux/membarrier.c linux/brk.c \
    malloc/lite_malloc.c malloc/libc_calloc.c misc/getauxval.c misc/syslog.c misc/wordexp.c \
    process/_Fork.c signal/restore.c signal/sigsetjmp_tail.c \
    thread/__set_thread_area.c thread/__tls_get_addr.c thread/__unmapself.c thread/pthread_getattr_np.c \
    thread/pthread_cancel.c thread/pthread_create.c thread/sem_open.c thread/sem_unlink.c thread/synccall.c \
    thread/thrd_*.c time/timer_*.c time/__map_file.c time/__tz.c time/wcsftime.c \
    locale/cat*.c locale/bind_textdomain_codeset.c locale/locale_map.c multibyte/internal.c passwd/nscd_query.c stdio/__stdout_write.c

musl/mended:
	$(call unpack_debian,musl)
	cd musl/src && rm -r $(OMITTED)
	cd musl/src/network && rm $$(grep -lE 'lookup\.h|netlink\.h|resolv\.h|netdb\.h|net/if\.h' *.c)
	cp -r musl/arch/x86_64 musl/arch/wasm64
	cp -r arch/. musl/arch/wasm64
	cp unwind/bits/setjmp.h musl/arch/wasm64/bits
	cd musl/arch/wasm64/bits && rm fenv.h io.h
	python3.13 recipe/mend_headers.py
	python3.13 recipe/mend.py
	touch $@

# Linux's own headers come too, as gnulib takes them for granted.
$(OUT)/include: musl/mended gnu/regex.c
	$(MAKE) -s -C musl ARCH=wasm64 includedir=$(abspath $@) install-headers
	cp -r include/. gnu/regex.h $@
	cp -rL $(addprefix debian/usr/include/,linux asm-generic x86_64-linux-gnu/asm) $@
	sed -i 's/__x86_64__/__wasm64__/' $@/asm/bitsperlong.h

# One run of the compiler proper takes a whole folder, since starting it costs more than most files.
COMPILE = clang -cc1 -triple wasm64-unknown-unknown -emit-obj -O2 -mrelocation-model static \
    -target-feature +nontrapping-fptoint -target-feature -multivalue -target-feature -reference-types \
    -fgnuc-version=4.2.1 -ffp-contract=off -ffreestanding -nostdsysteminc -nobuiltininc -relaxed-aliasing \
    -Werror=implicit-function-declaration -Werror=int-conversion
MUSL_INCLUDES := -D__RUNG_LIBC $(addprefix -isystem $(RUNG_WORK)/musl/,arch/wasm64 arch/generic src/include src/internal) \
    -isystem $(abspath $(OUT))/include

# These files take numbers apart, so they must know that `long double` is stored in 128 bits.
musl/src/math/compiled: LAYOUT := -include float.h -include $(RUNG_WORK)/recipe/quad.h
musl/src/%/compiled: | $(OUT)/include
	cd $(@D) && $(COMPILE) -std=c99 -w -D_XOPEN_SOURCE=700 -DSYMLOOP_MAX=40 $(MUSL_INCLUDES) $(LAYOUT) *.c
	touch $@
MUSL := $(patsubst %,%/compiled,$(filter-out musl/src/include,$(wildcard musl/src/*)))

# glibc's own files, where a program's user sees every detail.

GLIBC_TIME := mktime offtime strftime_l strptime_l timegm tzfile tzset
GLIBC_FILES := $(GLIBC_TIME:%=time/%.c) posix/regex.c posix/fnmatch.c posix/getopt.c posix/getopt1.c \
    locale/coll-lookup.c string/strverscmp.c \
    $(addprefix malloc/,dynarray_at_failure.c dynarray_emplace_enlarge.c dynarray_resize.c \
    scratch_buffer_set_array_size.c alloc_buffer_alloc_array.c alloc_buffer_create_failure.c)
GLIBC_INCLUDED := posix/regex.h posix/regex_internal.[ch] posix/regcomp.c posix/regexec.c posix/fnmatch_loop.c \
    posix/getopt_int.h malloc/dynarray.h include/intprops.h include/verify.h include/scratch_buffer.h \
    include/alloc_buffer.h include/libc-pointer-arith.h time/mktime-internal.h
# recipe/glibc.h has all that is needed of these.
GLIBC_EMPTIED := libc-lock.h shlib-compat.h flexmember.h set-freeres.h \
    $(addprefix locale/,localeinfo.h coll-lookup.h weight.h weightwc.h)

gnu/regex.c:
	$(call unpack_debian,glibc)
	mkdir -p gnu/locale gnu/malloc
	cd glibc && cp $(GLIBC_FILES) $(GLIBC_INCLUDED) debian/copyright ../gnu
	cd glibc && cp --parents locale/C-collate-seq.c malloc/dynarray.h malloc/dynarray-skeleton.c \
	    timezone/tzfile.h ../gnu
	cd gnu && touch $(GLIBC_EMPTIED)
	python3.13 recipe/mend_glibc.py
	rm -r glibc

$(GLIBC_TIME:%=gnu/%.o): PRELUDE := -include recipe/glibc_time.h
gnu/%.o: recipe/glibc.h | $(OUT)/include
	wasm-cc -O2 -w -D_GNU_SOURCE -Ignu -include recipe/glibc.h $(PRELUDE) -c -o $@ gnu/$*.c

# This library's own files.

objects/c/characters.o objects/c/locale.o objects/c/messages.o: tables/characters.h
tables/characters.h:
	LOCPATH=$(RUNG_WORK)/debian/usr/lib/locale python3.13 recipe/ask_glibc.py

OWN := $(patsubst %.c,objects/%.o,$(wildcard c/*.c unwind/*.c)) $(patsubst %.c,gnu/%.o,$(notdir $(GLIBC_FILES)))
objects/c/copies.o objects/c/scans.o: FEATURES := -mbulk-memory -msimd128
objects/unwind/%.o: unwind/%.c | $(OUT)/include
	mkdir -p $(@D)
	wasm-cc -O2 -Wall -c -o $@ $<
objects/%.o: %.c | $(OUT)/include
	mkdir -p $(@D)
	wasm-cc -O2 -Wall -ffreestanding -fno-strict-aliasing -D_GNU_SOURCE $(MUSL_INCLUDES) -Itables $(FEATURES) -c -o $@ $<

$(OUT)/lib/libc.a: $(MUSL) $(OWN) objects/start/start.o
	mkdir -p $(@D)
	cp objects/start/start.o $(@D)
	cp debian/usr/lib/llvm-19/lib/clang/19/lib/*/libclang_rt.builtins-wasm64.a $(@D)/builtins.a
	python3.13 recipe/archive.py $(OUT) $(OWN)

# All of the library links at once, so that each function that `configure` finds is whole.
$(OUT)/lib/checked: $(OUT)/lib/libc.a
	wasm-ld -mwasm64 --fatal-warnings --error-limit=0 --no-gc-sections --stack-first --allow-undefined-file=recipe/main.txt \
	    -o whole.wasm $(@D)/start.o --whole-archive $< --no-whole-archive $(@D)/builtins.a
	touch $@

$(OUT)/licenses:
	mkdir -p $@
	cp musl/COPYRIGHT $@/musl
	cp gnu/copyright $@/glibc
	cp debian/usr/share/doc/libclang-rt-19-dev-wasm64/copyright $@/compiler-rt
