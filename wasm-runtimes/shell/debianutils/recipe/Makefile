# Builds run-parts, which /etc/profile runs in each login shell.

MODULE := run_parts
OBJECTS := debianutils/run-parts.o
VERSION = $(shell sed -n '1s/.*(\(.*\)).*/\1/p' debianutils/debian/changelog)
CFLAGS = -Os -DHAVE_GETOPT_H '-DPACKAGE_VERSION="$(VERSION)"'

include shared/program.mk

# Debian wrote this program, so its source package has no patches.
configure:
	mkdir debianutils
	tar -xf sources/debianutils_*.tar.* -C debianutils --strip-components=1 --no-same-owner
	install -D -m 644 debianutils/debian/copyright $(OUT)/licenses/debianutils
