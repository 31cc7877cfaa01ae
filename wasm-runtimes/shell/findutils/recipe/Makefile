# Builds find and xargs.

NAME := findutils
MODULES := find xargs
OPTIONS := --enable-d_type-optimisation
CONFIGURED := config.h gl/lib/Makefile lib/Makefile find/Makefile xargs/Makefile
include gnulib/gnulib.mk

PROGRAM = $*/$*
$(OUT)/find.wasm: FORKS_THROUGH := apply_predicate bc_do_exec cleanup run_in_dir traverse_tree
$(OUT)/xargs.wasm: FORKS_THROUGH := bc_do_exec main
compile:
	$(call make_in,gl/lib,all)
	$(call make_in,lib,libfind.a)
	$(call make_in,find,find)
	$(call make_in,xargs,xargs)
