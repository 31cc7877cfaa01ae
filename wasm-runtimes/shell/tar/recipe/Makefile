# Builds tar.

NAME := tar
MODULES := tar
OPTIONS := RSH=/usr/bin/rsh --libexecdir=/usr/sbin --with-lzma=xz --without-posix-acls
CONFIGURED := config.h gnu/Makefile lib/Makefile src/Makefile
include gnulib/gnulib.mk

OPTIMISE := -Os
PROGRAM := src/tar
FORKS_THROUGH := read_and extract_archive
compile:
	$(call make_in,gnu,all)
	$(call make_in,lib,all)
	$(call make_in,src,tar)
