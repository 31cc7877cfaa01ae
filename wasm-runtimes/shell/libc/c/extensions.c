// Small functions of glibc's that musl lacks, or answers in another way.

#include <math.h>
#include <rung.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utmpx.h>

int rpmatch(const char *answer) {
    switch (answer[0]) {
    case 'y':
    case 'Y':
        return 1;
    case 'n':
    case 'N':
        return 0;
    default:
        return -1;
    }
}

char *canonicalize_file_name(const char *path) {
    return realpath(path, NULL);
}

double gamma(double number) {
    return lgamma(number);
}

char *__rung_getenv(const char *name) {
    size_t length = strlen(name);
    for (char **entry = environ; entry && *entry; entry++) {
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') {
            return *entry + length + 1;
        }
    }
    return NULL;
}

// glibc learns these from /proc, or from the network.

char *getlogin(void) {
    __rung_climb("a program asks who has logged in");
}

int getloadavg(double *loads, int count) {
    __rung_climb("a program asks for the system's load");
}

long gethostid(void) {
    __rung_climb("a program asks for the host's number");
}

// musl has no record of logins, where glibc reads a file.

struct utmpx *getutxent(void) {
    __rung_climb("a program asks who has logged in");
}

int utmpxname(const char *path) {
    return 0;
}

void setutxent(void) {}

void endutxent(void) {}
