// Gives an interpreter a script that is longer than Linux lets one argument be.
//
// The agent puts a placeholder among the arguments, and this library first in LD_PRELOAD. Before
// `main` runs, it swaps the script in and takes itself out of the environment. So the interpreter
// behaves exactly as it does for a short script.
//
// It links to no library and calls none, so any image's loader takes it.

// guest/agent/src/program/spawn/long_script.rs and guest/node/start.cjs write this, and then a number.
static const char PLACEHOLDER[] = ") rung passes a long script on descriptor ";
static const char PRELOAD[] = "LD_PRELOAD=";
static const char FAILURE[] = "rung: cannot read the script\n";

enum { WRITE = 1, CLOSE = 3, LSEEK = 8, MMAP = 9, PREAD = 17, EXIT_GROUP = 231 };
enum { SEEK_END = 2, READ_AND_WRITE = 0x3, PRIVATE_AND_ANONYMOUS = 0x22, CANNOT_EXECUTE = 126 };

extern char **environ;
extern const char *gnu_get_libc_version(void) __attribute__((weak));

static long call(long number, long first, long second, long third, long fourth) {
    register long r10 __asm__("r10") = fourth;
    // Only mmap takes more: no descriptor, and no offset.
    register long r8 __asm__("r8") = -1;
    register long r9 __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static long checked(long result, long least) {
    if (result < least) {
        call(WRITE, 2, (long)FAILURE, sizeof FAILURE - 1, 0);
        call(EXIT_GROUP, CANNOT_EXECUTE, 0, 0, 0);
    }
    return result;
}

// Returns what follows `prefix` in `text`, or null if it starts otherwise.
static char *after(char *text, const char *prefix) {
    while (*prefix) {
        if (*text++ != *prefix++) {
            return 0;
        }
    }
    return text;
}

// Reads and closes the descriptor whose number is `digits`. The text ends with a NUL.
static char *read_script(const char *digits) {
    long descriptor = 0;
    for (; *digits; digits++) {
        descriptor = descriptor * 10 + (*digits - '0');
    }
    long size = checked(call(LSEEK, descriptor, 0, SEEK_END, 0), 0);
    long start = checked(call(MMAP, 0, size + 1, READ_AND_WRITE, PRIVATE_AND_ANONYMOUS), 0);
    for (long done = 0; done < size;) {
        done += checked(call(PREAD, descriptor, start + done, size - done, done), 1);
    }
    call(CLOSE, descriptor, 0, 0, 0);
    return (char *)start;
}

// Takes the first library out of LD_PRELOAD, and the variable with it if the job had not set it.
static void leave_environment(char **variables) {
    char **kept = variables;
    for (; *variables; variables++) {
        char *value = after(*variables, PRELOAD);
        if (value) {
            char *rest = value;
            while (*rest && *rest != ':') {
                rest++;
            }
            if (!*rest) {
                continue;
            }
            do {
                *value = *++rest;
            } while (*value++);
        }
        *kept++ = *variables;
    }
    *kept = 0;
}

// Only glibc passes these. With any loader, the count and the arguments lie just before the variables.
__attribute__((constructor)) static void start(int count, char **arguments, char **variables) {
    if (!gnu_get_libc_version) {
        variables = environ;
        for (count = 0; (long)variables[-2 - count] != count;) {
            count++;
        }
        arguments = variables - 1 - count;
    }
    for (int index = 1; index < count; index++) {
        const char *digits = after(arguments[index], PLACEHOLDER);
        if (digits) {
            arguments[index] = read_script(digits);
            leave_environment(variables);
            return;
        }
    }
}
