# Builds patch.

NAME := patch
MODULES := patch
OPTIONS := ac_cv_path_ED=ed
CONFIGURED := config.h lib/Makefile src/Makefile
include gnulib/gnulib.mk

OPTIMISE := -Os
PROGRAM := src/patch
compile:
	$(call make_in,lib,all)
	$(call make_in,src,patch)
