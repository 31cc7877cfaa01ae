# Builds cmp, diff, diff3 and sdiff.

NAME := diffutils
MODULES := cmp diff diff3 sdiff
OPTIONS := ac_cv_path_PR_PROGRAM=/usr/bin/pr
CONFIGURED := lib/config.h lib/Makefile src/Makefile
include gnulib/gnulib.mk

PROGRAM = src/$*
compile:
	$(call make_in,lib,all)
	$(call make_in,src,all)
