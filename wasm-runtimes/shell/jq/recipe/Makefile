# Builds jq, with Oniguruma for its regular expressions.

MODULE := jq
SOURCES := jq libonig
PROGRAMS := jq

JQ := builtin bytecode compile execute jq_test jv jv_alloc jv_aux jv_dtoa jv_dtoa_tsd jv_file \
    jv_parse jv_print jv_unicode lexer linker locfile main parser util \
    decNumber/decContext decNumber/decNumber
ONIGURUMA := ascii onig_init regcomp regenc regerror regexec regparse regsyntax st unicode \
    unicode_fold1_key unicode_fold2_key unicode_fold3_key unicode_unfold_key utf8
OBJECTS := $(JQ:%=jq/src/%.o) $(ONIGURUMA:%=libonig/src/%.o)
CFLAGS := -O2 -include include/config.h -include maths.h -Iinclude -Ijq -Ijq/src -Ilibonig/src

include shared/program.mk

configure:
	python3.13 recipe/generate.py
