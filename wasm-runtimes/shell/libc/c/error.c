// glibc's `error` and `error_at_line`.

#include <errno.h>
#include <error.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void (*error_print_progname)(void);
unsigned error_message_count;
int error_one_per_line;

static void begin(const char *separator) {
    fflush(stdout);
    if (error_print_progname) {
        error_print_progname();
    } else {
        fprintf(stderr, "%s%s", program_invocation_name, separator);
    }
}

static void finish(int status, int number, const char *format, va_list arguments) {
    vfprintf(stderr, format, arguments);
    error_message_count++;
    if (number != 0) {
        fprintf(stderr, ": %s", strerror(number));
    }
    fputc('\n', stderr);
    fflush(stderr);
    if (status != 0) {
        exit(status);
    }
}

void error(int status, int number, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    begin(": ");
    finish(status, number, format, arguments);
    va_end(arguments);
}

void error_at_line(int status, int number, const char *file, unsigned line, const char *format,
                   ...) {
    static const char *last_file;
    static unsigned last_line;
    if (error_one_per_line) {
        if (line == last_line &&
            (file == last_file || (file && last_file && !strcmp(file, last_file)))) {
            return;
        }
        last_file = file;
        last_line = line;
    }
    va_list arguments;
    va_start(arguments, format);
    begin(":");
    fprintf(stderr, file ? "%s:%u: " : " ", file, line);
    finish(status, number, format, arguments);
    va_end(arguments);
}
