# The tag of C++ exceptions. clang leaves it to the compiler's builtins, and Debian's lack it.

	.globl __cpp_exception
	.tagtype __cpp_exception i32
__cpp_exception:
