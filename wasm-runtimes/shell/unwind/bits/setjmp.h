// Holds a `struct landing` of setjmp.c.
typedef unsigned long __jmp_buf[64];
