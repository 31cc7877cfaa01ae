# Builds the shell's C library: musl for wasm64, with x86-64's system calls and glibc's answers.
#
# The entry gets `include`, `lib`, `config.site` and `licenses`.

include shared/tools.mk

.PHONY: unpack configure install
unpack: musl/mended gnu/regex.c
configure: $(OUT)/include
install: $(OUT)/lib/checked $(OUT)/licenses

# musl.

# What a process here cannot do, or what c/ does in its own way.
OMITTED := aio complex crypt ipc ldso mq setjmp conf/sysconf.c multibyte/internal.c \
    passwd/nscd_query.c process/_Fork.c regex/reg* regex/tre* stdio/__stdout_write.c \
    $(addprefix env/,__init_tls.c __libc_start_main.c __reset_tls.c __stack_chk_fail.c) \
    $(addprefix internal/,vdso.c version.c) \
    $(addprefix linux/,brk.c clone.c membarrier.c) \
    $(addprefix locale/,bind_textdomain_codeset.c cat*.c locale_map.c) \
    $(addprefix malloc/,libc_calloc.c lite_malloc.c mallocng oldmalloc) \
    $(addprefix misc/,getauxval.c syslog.c wordexp.c) \
    $(addprefix signal/,restore.c sigsetjmp_tail.c) \
    $(addprefix thread/,__set_thread_area.c __tls_get_addr.c __unmapself.c pthread_cancel.c \
        pthread_create.c pthread_getattr_np.c sem_open.c sem_unlink.c synccall.c thrd_*.c) \
    $(addprefix time/,__map_file.c __tz.c timer_*.c wcsftime.c)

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

# Linux's own headers come too, as gnulib takes them for granted. wasm-cc looks in `libc`.
$(OUT)/include: musl/mended gnu/regex.c
	ln -sfn $(OUT) libc
	$(MAKE) -s -C musl ARCH=wasm64 includedir=$(abspath $@) install-headers
	cp -r include/. gnu/regex.h $@
	cp -rL $(addprefix debian/usr/include/,linux asm-generic x86_64-linux-gnu/asm) $@
	sed -i 's/__x86_64__/__wasm64__/' $@/asm/bitsperlong.h

# One run of the compiler proper takes a whole folder, since starting it costs more than most files.
COMPILE = clang -cc1 -triple wasm64-unknown-unknown -emit-obj -O2 -mrelocation-model static \
    $(addprefix -target-feature ,+nontrapping-fptoint -multivalue -reference-types) \
    -std=c99 -fgnuc-version=4.2.1 -ffp-contract=off -ffreestanding -relaxed-aliasing \
    -nostdsysteminc -nobuiltininc -w -D_XOPEN_SOURCE=700 -DSYMLOOP_MAX=40
MUSL_INCLUDES := -D__RUNG_LIBC \
    $(addprefix -isystem $(RUNG_WORK)/musl/,arch/wasm64 arch/generic src/include src/internal) \
    -isystem $(abspath $(OUT))/include

# These files take numbers apart, so they must know that `long double` is stored in 128 bits.
musl/src/math/compiled: LAYOUT := -include float.h -include $(RUNG_WORK)/recipe/quad.h
musl/src/%/compiled: | $(OUT)/include
	cd $(@D) && $(COMPILE) $(MUSL_INCLUDES) $(LAYOUT) *.c
	touch $@
MUSL := $(patsubst %,%/compiled,$(filter-out musl/src/include,$(wildcard musl/src/*)))

# glibc's own files, where a program's user sees every detail.

GLIBC_TIME := mktime offtime strftime_l strptime_l timegm tzfile tzset
GLIBC_FILES := $(GLIBC_TIME:%=time/%.c) locale/coll-lookup.c string/strverscmp.c \
    $(addprefix posix/,fnmatch.c getopt.c getopt1.c regex.c) \
    $(addprefix malloc/,alloc_buffer_alloc_array.c alloc_buffer_create_failure.c \
        dynarray_at_failure.c dynarray_emplace_enlarge.c dynarray_resize.c \
        scratch_buffer_set_array_size.c)
GLIBC_INCLUDED := malloc/dynarray.h time/mktime-internal.h \
    $(addprefix posix/,fnmatch_loop.c getopt_int.h regcomp.c regex.h regex_internal.* regexec.c) \
    $(addprefix include/,alloc_buffer.h intprops.h libc-pointer-arith.h scratch_buffer.h verify.h)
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

OWN := $(patsubst %.c,objects/%.o,$(wildcard c/*.c unwind/*.c)) \
    $(patsubst %.c,gnu/%.o,$(notdir $(GLIBC_FILES)))
objects/c/copies.o objects/c/scans.o: FEATURES := -mbulk-memory -msimd128
objects/unwind/%.o: unwind/%.c | $(OUT)/include
	mkdir -p $(@D)
	wasm-cc -O2 -Wall -c -o $@ $<
objects/%.o: %.c | $(OUT)/include
	mkdir -p $(@D)
	wasm-cc -O2 -Wall -ffreestanding -fno-strict-aliasing -D_GNU_SOURCE $(MUSL_INCLUDES) \
	    -Itables $(FEATURES) -c -o $@ $<

$(OUT)/lib/libc.a: $(MUSL) $(OWN) objects/start/start.o
	mkdir -p $(@D)
	cp objects/start/start.o $(@D)
	cp debian/usr/lib/llvm-19/lib/clang/19/lib/*/libclang_rt.builtins-wasm64.a $(@D)/builtins.a
	python3.13 recipe/archive.py $(OUT) $(OWN)

# All of the library links at once, so that each function that `configure` finds is whole.
$(OUT)/lib/checked: $(OUT)/lib/libc.a
	wasm-ld -mwasm64 --fatal-warnings --error-limit=0 --no-gc-sections --stack-first \
	    --allow-undefined-file=recipe/main.txt -o whole.wasm $(@D)/start.o \
	    --whole-archive $< --no-whole-archive $(@D)/builtins.a
	touch $@

$(OUT)/licenses:
	mkdir -p $@
	cp musl/COPYRIGHT $@/musl
	cp gnu/copyright $@/glibc
	cp debian/usr/share/doc/libclang-rt-19-dev-wasm64/copyright $@/compiler-rt
