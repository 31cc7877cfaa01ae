# Builds a GNU package that carries gnulib. Its Makefile sets these, includes this file, and gives
# `compile`:
#   NAME           Debian's source package
#   MODULES        the modules that it makes
#   OPTIONS        what it adds to configure's options
#   CONFIGURED     the Makefiles and headers that configure must write
#   PROGRAM        a module's linked program, in which $* is the module's name
#   FORKS_THROUGH  the functions whose calls through a pointer may lead to fork

include shared/tools.mk

.PHONY: unpack configure compile install
export PYTHONPATH := $(PYTHONPATH):$(RUNG_WORK)/gnulib

# Debian's patches make some files newer than others, for which make would run autoconf or help2man.
unpack::
	$(call unpack_debian,$(NAME))
	$(if $(wildcard recipe/mend.py),python3.13 recipe/mend.py)
	find $(NAME) -type f -exec touch -r recipe/Makefile {} +

# The first file to answer a check counts. coreutils makes the most checks, and passes them on.
ANSWERS := gnulib/answers.sh libc/config.site $(wildcard packages/coreutils/answers.sh)
# The system's name is the image's, which `uname -o` prints and by which gnulib guesses.
configure:
	cd $(NAME) && CONFIG_SITE='$(abspath $(ANSWERS))' ./configure --quiet --no-create \
	    --build=x86_64-build-linux-gnu --host=x86_64-pc-linux-gnu --prefix=/usr \
	    --cache-file=config.cache --disable-option-checking --disable-dependency-tracking \
	    --disable-nls --disable-rpath --disable-acl --disable-xattr --without-selinux \
	    --disable-threads --disable-gcc-warnings --without-included-regex \
	    $(CROSS_TOOLS) CFLAGS= $(OPTIONS)
	cd $(NAME) && ./config.status --quiet $(CONFIGURED)

OPTIMISE := -O2
# wasm checks a function's type at each call through a pointer. clang's `intmax_t` is musl's
# by another name, so it would warn of each %jd.
WARNINGS := -Werror=incompatible-function-pointer-types -Wcast-function-type -Wno-format \
    -Wno-include-next-absolute-path
# $(call make_in,FOLDER,TARGETS) runs the package's own Makefile.
make_in = +$(MAKE) -s -C $(NAME)/$(1) V=1 CFLAGS='$(OPTIMISE) $(WARNINGS)' $(2)
# $(call make_headers_in,FOLDER) writes what that Makefile's objects include.
make_headers_in = $(call make_in,$(1),-f Makefile -f $(RUNG_WORK)/gnulib/headers.mk headers)

install: $(MODULES:%=$(OUT)/%.wasm)
	mkdir -p $(OUT)/licenses
	cp $(NAME)/debian/copyright $(OUT)/licenses/$(NAME)

# clang makes a function that traps, named as below, for a direct call with the wrong signature.
$(OUT)/%.wasm: compile
	! grep -ao '[[:alnum:]_]*_bitcast_invalid' $(NAME)/$(PROGRAM)
	sh unwind/asyncify.sh $(NAME)/$(PROGRAM) $*.unwinding $(FORKS_THROUGH)
	wasm-finish $*.unwinding $@
