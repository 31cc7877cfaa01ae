// The start of each program. ../../unwind replaces the weak functions, where a program forks.

#include <rung.h>
#include <stdlib.h>
#include <string.h>

#include "libc.h"

RUNG_KERNEL(arguments) size_t kernel_arguments(void *address, size_t room);

// clang's name for a `main` with two parameters. c/main_*.c stand in for the other forms.
int __main_argc_argv(int argc, char **argv);
void __wasm_call_ctors(void);

extern char **__environ;
int __rung_argc;
char **__rung_argv;

struct arguments {
    size_t argument_count;
    size_t variable_count;
    // The executed path, the arguments and the variables, each ended by a NUL.
    char strings[];
};

// Fills `list` with `count` strings from `text` on, and a null pointer. Returns the text after
// them.
static char *split(char *text, char **list, size_t count) {
    for (size_t index = 0; index < count; index++) {
        list[index] = text;
        text += strlen(text) + 1;
    }
    list[count] = NULL;
    return text;
}

static void read_arguments(void) {
    size_t size = kernel_arguments(NULL, 0);
    struct arguments *given = malloc(size);
    kernel_arguments(given, size);

    __rung_argc = given->argument_count;
    __rung_argv = malloc((given->argument_count + given->variable_count + 2) * sizeof(char *));
    __environ = __rung_argv + __rung_argc + 1;
    char *text = given->strings + strlen(given->strings) + 1;
    text = split(text, __rung_argv, given->argument_count);
    split(text, __environ, given->variable_count);

    __progname_full = __rung_argc > 0 ? __rung_argv[0] : "";
    char *slash = strrchr(__progname_full, '/');
    __progname = slash ? slash + 1 : __progname_full;
}

__attribute__((noinline)) void __rung_main(void) {
    read_arguments();
    __wasm_call_ctors();
    exit(__main_argc_argv(__rung_argc, __rung_argv));
}

weak void __rung_run(void) {
    __rung_main();
}

void _start(void) {
    __rung_run();
}

weak void rung_forked(void) {
    __builtin_trap();
}
