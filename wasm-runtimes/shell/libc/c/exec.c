// Finds a program on the PATH and executes it, as glibc does.

#include <errno.h>
#include <limits.h>
#include <rung.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef int Execute(const char *path, char *const *arguments, char *const *variables);

// A file that the kernel cannot execute is taken for a shell script.
static int execute_or_interpret(const char *path, char *const *arguments, char *const *variables) {
    execve(path, arguments, variables);
    if (errno != ENOEXEC) {
        return -1;
    }
    size_t count = 0;
    while (arguments[count]) {
        count++;
    }
    char **longer = calloc(count + 3, sizeof *longer);
    longer[0] = "/bin/sh";
    longer[1] = (char *)path;
    for (size_t index = 1; index < count; index++) {
        longer[index + 1] = arguments[index];
    }
    execve(longer[0], longer, variables);
    free(longer);
    return -1;
}

static int search(Execute *execute, const char *name, char *const *arguments,
                  char *const *variables) {
    if (strchr(name, '/')) {
        return execute(name, arguments, variables);
    }
    if (name[0] == '\0' || strlen(name) > NAME_MAX) {
        errno = name[0] ? ENAMETOOLONG : ENOENT;
        return -1;
    }
    bool was_denied = false;
    const char *end;
    for (const char *folder = __rung_getenv("PATH") ?: "/bin:/usr/bin";; folder = end + 1) {
        end = strchrnul(folder, ':');
        if (end - folder < PATH_MAX) {
            char path[PATH_MAX + NAME_MAX + 1];
            char *tail = mempcpy(path, folder, end - folder);
            strcpy(stpcpy(tail, end > folder ? "/" : ""), name);
            execute(path, arguments, variables);
            was_denied |= errno == EACCES;
            if (errno != EACCES && errno != ENOENT && errno != ENOTDIR) {
                return -1;
            }
        }
        if (*end == '\0') {
            break;
        }
    }
    if (was_denied) {
        errno = EACCES;
    }
    return -1;
}

// What `posix_spawnp` executes with.
int __execvpe(const char *name, char *const *arguments, char *const *variables) {
    return search(execve, name, arguments, variables);
}

int execvpe(const char *name, char *const *arguments, char *const *variables) {
    return search(execute_or_interpret, name, arguments, variables);
}

int execvp(const char *name, char *const *arguments) {
    return execvpe(name, arguments, environ);
}
