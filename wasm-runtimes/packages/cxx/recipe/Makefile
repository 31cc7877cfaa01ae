# Builds the C++ runtime (libunwind, libc++abi and libc++) with exceptions, which Debian's lacks.
#
# The headers are Debian's own, of the same release. None of its patches touches these sources.

include shared/tools.mk

unpack:
	mkdir source
	tar -xf sources/llvm-toolchain-22_*.orig.tar.xz -C source --strip-components=1 --no-same-owner \
	    --wildcards --no-wildcards-match-slash \
	    '*/libunwind/src' '*/libunwind/include' '*/libcxxabi/src' '*/libcxx/src' '*/libcxx/LICENSE.TXT'

# What the packages use. One that needs more fails to link, for want of a symbol in `std`.
ABI := abort_message fallback_malloc private_typeinfo \
    $(addprefix cxa_,aux_runtime default_handlers demangle exception exception_storage guard handlers \
    personality vector virtual) $(addprefix stdlib_,exception new_delete stdexcept typeinfo)
LIBRARY := algorithm call_once error_category exception functional hash ios ios.instantiations iostream \
    locale memory new_handler new_helpers optional ostream stdexcept string system_error typeinfo \
    variant vector verbose_abort
OBJECTS := source/libunwind/src/Unwind-wasm.c.o $(ABI:%=source/libcxxabi/src/%.cpp.o) \
    $(LIBRARY:%=source/libcxx/src/%.cpp.o)

# The kit's errno.h gives it the same error numbers as the code that calls it.
CFLAGS := -Os -DNDEBUG -fwasm-exceptions -isystem $(KIT)/include -Isource/libunwind/include
CXXFLAGS := -std=c++23 -D_LIBCPP_BUILDING_LIBRARY -Isource/libcxx/src
source/libcxxabi/%.o: CXXFLAGS += -D_LIBCXXABI_BUILDING_LIBRARY -D_LIBCXXABI_HAS_NO_THREADS \
    -DLIBCXXABI_SILENT_TERMINATE
source/libcxx/%.o: CXXFLAGS += -DLIBCXX_BUILDING_LIBCXXABI -D_LIBCPP_REMOVE_TRANSITIVE_INCLUDES

compile: $(OBJECTS)
%.c.o: %.c
	clang $(CFLAGS) -std=c23 -D_LIBUNWIND_HIDE_SYMBOLS -c -o $@ $<
%.cpp.o: %.cpp
	clang++ $(CFLAGS) $(CXXFLAGS) -c -o $@ $<

install: $(OUT)/libc++.a $(OUT)/licenses

$(OUT)/libc++.a: $(OBJECTS)
	llvm-ar rcs $@ $^

$(OUT)/licenses:
	install -D -m 644 source/libcxx/LICENSE.TXT $@/llvm
