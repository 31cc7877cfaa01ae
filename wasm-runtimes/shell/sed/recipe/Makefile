# Builds sed.

NAME := sed
MODULES := sed
OPTIONS := --with-packager=Debian
CONFIGURED := config.h Makefile
include gnulib/gnulib.mk

PROGRAM := sed/sed
compile:
	$(call make_headers_in,.)
	$(call make_in,.,$(PROGRAM))
