// What rung's C library offers a program beyond Linux's.

#ifndef _RUNG_H
#define _RUNG_H

// Abandons the whole command, which then runs in Linux. The user reads `reason`.
_Noreturn void __rung_climb(const char *reason);

// Runs the program: constructors, `main` and `exit`. It returns only while the stack unwinds.
void __rung_main(void);

// Returns the end of the bytes that `malloc` has handed out.
void *__rung_heap_end(void);

// The kernel sets it while a caught signal is pending and not blocked.
extern volatile int __rung_signal_word;

// Runs the handlers of pending signals. Each system call does this by itself.
void __rung_take_signals(void);

// `getenv` for the library's own use. bash replaces that function, which glibc does not notice.
char *__rung_getenv(const char *name);

// Imports a function of the worker's kernel.
#define RUNG_KERNEL(name) __attribute__((__import_module__("linux"), __import_name__(#name)))

#endif
