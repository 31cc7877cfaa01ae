# Builds bash. Its `configure` is not run: the answers are those that Debian's build got, on Linux.

MODULE := bash
SOURCES := bash
PROGRAMS := bison m4

CORE := alias array arrayfunc assoc bashhist bashline bracecomp braces copy_cmd dispose_cmd error \
    eval execute_cmd expr findcmd flags general hashcmd hashlib input jobs list locale mailcheck \
    make_cmd pathexp pcomplete pcomplib print_cmd redir shell sig stringlib subst syntax test trap \
    unwind_prot variables version xmalloc y.tab
DEFINITIONS := $(notdir $(wildcard bash/builtins/*.def))
BUILTINS := $(filter-out reserved,$(DEFINITIONS:.def=)) \
    bashgetopt builtins common evalfile evalstring getopt
GLOB := glob gmisc smatch strmatch xmbsrtowcs
SH := casemod clktck clock eaccess fmtullong fmtulong fmtumax fnxform fpurge getenv input_avail \
    itos mailstat makepath mbscasecmp mbschr mbscmp netconn oslib pathcanon pathphys random \
    setlinebuf shmatch shmbchar shquote shtty spell stringlist stringvec strtrans strvis timers timeval \
    tmpfile uconvert ufuncs unicode utf8 wcsnwidth winsize zcatfd zgetline zmapfd zread zwrite
# History and completion work without a terminal. The linker drops the editor.
READLINE := bind callback colors complete display funmap histexpand histfile history histsearch \
    input isearch keymaps kill macro mbutil misc nls parens parse-colors readline rltty search \
    signals terminal text tilde undo util vi_mode
OBJECTS := $(patsubst %,bash/%.o,$(CORE) $(BUILTINS:%=builtins/%) $(GLOB:%=lib/glob/%) \
    $(SH:%=lib/sh/%) $(READLINE:%=lib/readline/%)) c/absent.o c/segments.o

INCLUDES := -DHAVE_CONFIG_H -DSHELL -Ibash -Ibash/include -Ibash/lib -Ibash/builtins
SYSTEM := -DPROGRAM='"bash"' -DPACKAGE='"bash"' -DLOCALEDIR='"/usr/share/locale"' \
    -DCONF_HOSTTYPE='"x86_64"' -DCONF_VENDOR='"pc"' -DCONF_OSTYPE='"linux-gnu"' \
    -DCONF_MACHTYPE='"x86_64-pc-linux-gnu"' -D__STDC_ISO_10646__=201706L
# bash has its own of these. glibc never calls those, and so the C library here must not.
OWN := getenv putenv setenv unsetenv
CFLAGS := -Os -Wno-int-conversion -Wno-incompatible-function-pointer-types -include rung.h -Iunwind \
    $(INCLUDES) $(SYSTEM) $(foreach name,$(OWN),-D$(name)=bash_$(name))
LDFLAGS := $(foreach name,evalexp evalstring execute_function test_command,-Wl,--wrap=$(name))
# bash calls many functions through pointers of other types, which traps in WebAssembly. This pass
# gives one type to all that are called so.
REWRITE := --fpcast-emu --pass-arg=max-func-params@7

include shared/program.mk

DEBIAN := debian/usr/include/bash

configure:
	cp $(DEBIAN)/pathnames.h $(DEBIAN)/signames.h $(DEBIAN)/version.h bash
	cat $(DEBIAN)/config.h recipe/absent.h > bash/config.h
	echo '#define PIPESIZE 65536' > bash/builtins/pipesize.h
	cd bash && M4=$(RUNG_WORK)/bin/m4 BISON_PKGDATADIR=$(RUNG_WORK)/debian/usr/share/bison \
	    bison -y -d -Wnone parse.y
	$(HOST_CC) $(INCLUDES) -o mksyntax bash/mksyntax.c
	./mksyntax -o bash/syntax.c
	$(HOST_CC) $(INCLUDES) -o mkbuiltins bash/builtins/mkbuiltins.c
	cd bash/builtins && ../../mkbuiltins $(DEFINITIONS) && ../../mkbuiltins -noproduction \
	    -externfile builtext.h -includefile builtext.h -structfile builtins.c $(DEFINITIONS)
