# Builds hostname.

MODULE := hostname
OBJECTS := hostname/hostname.o c/network.o
CFLAGS := -Os -D_GNU_SOURCE

include shared/program.mk

# Debian wrote this program, so its source package has no patches.
configure:
	mkdir hostname
	tar -xf sources/hostname_*.tar.* -C hostname --strip-components=1 --no-same-owner
	install -D -m 644 hostname/debian/copyright $(OUT)/licenses/hostname
