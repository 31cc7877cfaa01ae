# Builds dash, which is the image's `sh`.

MODULE := dash
SOURCES := dash

# mkinit collects code from these, in this order.
WRITTEN := alias arith_yacc arith_yylex cd error eval exec expand histedit input jobs mail main \
    memalloc miscbltin mystring options parser priv redir show trap output bltin/printf system \
    bltin/test bltin/times var
OBJECTS := $(patsubst %,dash/src/%.o,$(WRITTEN) builtins init nodes signames syntax) c/segments.o
CFLAGS := -O2 -include include/config.h -include rung.h -Idash/src -Iunwind
LDFLAGS := -Wl,--wrap=evalbltin,--wrap=evalfun,--wrap=redirectsafe

include shared/program.mk

configure:
	cd dash/src && sh mktokens
	wasm-cc -include include/config.h -E -x c -o dash/src/builtins.def dash/src/builtins.def.in
	cd dash/src && sh mkbuiltins builtins.def
	for tool in mkinit mknodes mksignames mksyntax; do \
	    $(HOST_CC) -DBSD=1 -DSHELL -o dash/src/$$tool dash/src/$$tool.c || exit; done
	cd dash/src && ./mkinit $(WRITTEN:=.c) && ./mknodes nodetypes nodes.c.pat && ./mksignames && ./mksyntax
