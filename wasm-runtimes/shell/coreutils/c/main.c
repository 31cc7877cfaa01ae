// Starts the program whose file was executed, whatever argv[0] says.

#include <config.h>

#include <rung.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "system.h"

RUNG_KERNEL(arguments) size_t kernel_arguments(void *address, size_t room);

#define SINGLE_BINARY_PROGRAM(name, function) int single_binary_main_##function(int, char **);
#include "coreutils.h"
#undef SINGLE_BINARY_PROGRAM

// gnulib calls this for an option's bad value. Each program's own `usage` then does the same.
void usage(int status) {
    emit_try_help();
    exit(status);
}

// The kernel's list starts with two counts and the program's path.
static const char *executed_name(void) {
    size_t size = kernel_arguments(NULL, 0);
    char *list = malloc(size);
    kernel_arguments(list, size);
    const char *name = strrchr(list + 2 * sizeof(size_t), '/') + 1;
    return strcmp(name, "install") == 0 ? "ginstall" : name;
}

int main(int argc, char **argv) {
    const char *executed = executed_name();
    // The calls are direct, so that Asyncify finds the way to each fork.
#define SINGLE_BINARY_PROGRAM(name, function)                     \
    if (executed[0] == name[0] && strcmp(executed, name) == 0) {  \
        return single_binary_main_##function(argc, argv);         \
    }
#include "coreutils.h"
    __rung_climb("this name for a program of coreutils needs Linux");
}
