# Builds run-parts, which /etc/profile runs in each login shell.

MODULE := run_parts
OBJECTS := debianutils/run-parts.o
VERSION = $(shell grep -o "[0-9][0-9.]*" debianutils/acinclude.m4)
CFLAGS = -Os -DHAVE_GETOPT_H '-DPACKAGE_VERSION="$(VERSION)"'

include shared/program.mk

# Debian wrote this program, so its source package has no patches.
configure:
	mkdir debianutils
	tar -xf sources/debianutils_*.tar.* -C debianutils --strip-components=1 --no-same-owner
	install -D -m 644 debianutils/debian/copyright $(OUT)/licenses/debianutils
