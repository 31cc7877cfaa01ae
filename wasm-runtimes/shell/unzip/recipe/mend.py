"""Makes `unzip -v` climb where it would name the compiler."""

from edits import apply

CLIMB = r'\g<0> _Noreturn void __rung_climb(const char *); __rung_climb("unzip -v needs Linux");'

apply("unzip", {"unix/unix.c": [(r"^void version\(__G\)\n.*\n\{", CLIMB, 1)]})
