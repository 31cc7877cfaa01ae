# Builds coreutils as one module.

NAME := coreutils
MODULES := coreutils
# These need SELinux, systemd, a terminal, /proc or a shared library, or the image has another's.
OMITTED := chcon,chroot,df,hostid,kill,logname,pinky,runcon,stdbuf,stty,uptime,users,who
OPTIONS = --enable-single-binary=symlinks --enable-install-program=arch \
    --enable-no-install-program=$(OMITTED) --without-openssl --without-libgmp --disable-libcap \
    --disable-libsmack --with-packager=Debian --with-packager-version=$(DEBIAN_VERSION)
DEBIAN_VERSION = $(shell sed -n '1s/.*(\(.*\)).*/\1/p' coreutils/debian/changelog)
CONFIGURED := Makefile lib/config.h
include gnulib/gnulib.mk

unpack::
	cp c/main.c coreutils/src/coreutils.c
	cp c/copy_file_range.c coreutils/lib/copy-file-range.c

PROGRAM := src/coreutils
compile:
	$(call make_headers_in,.)
	$(call make_in,.,$(PROGRAM) EXTRA_src_coreutils_DEPENDENCIES='$$(single_binary_deps)')

# configure's answers, for the other packages. Those that name a folder or a setting are left out.
install: $(OUT)/answers.sh
$(OUT)/answers.sh: coreutils/config.cache
	grep -vE '/|ac_cv_env_|ac_cv_(path|prog)_[A-Z]' $< | grep -E '^\w+=\$$\{|^test .*_cv_' > $@
