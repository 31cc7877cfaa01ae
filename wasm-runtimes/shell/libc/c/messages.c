// glibc's words for errors and signals.

#include <stdio.h>
#include <string.h>

// recipe/ask_glibc.py writes it.
#include "messages.h"

char *strerror(int number) {
    static char unknown[32];
    if ((size_t)number < sizeof ERRORS / sizeof *ERRORS) {
        return (char *)ERRORS[number];
    }
    snprintf(unknown, sizeof unknown, "Unknown error %d", number);
    return unknown;
}

char *strsignal(int number) {
    static char unknown[32];
    if ((size_t)number < sizeof SIGNALS / sizeof *SIGNALS) {
        return (char *)SIGNALS[number];
    }
    snprintf(unknown, sizeof unknown, "Unknown signal %d", number);
    return unknown;
}
