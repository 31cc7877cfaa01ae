# Builds gzip. gunzip, zcat and the like are the image's own scripts.

NAME := gzip
MODULES := gzip
OPTIONS := DEFS=NO_ASM
CONFIGURED := lib/config.h lib/Makefile Makefile
include gnulib/gnulib.mk

PROGRAM := gzip
compile:
	$(call make_in,lib,all)
	$(call make_headers_in,.)
	$(call make_in,.,$(PROGRAM))
