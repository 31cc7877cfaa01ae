// The one thread of a process. See c/thread.c.

extern struct __pthread __rung_thread;

#define __get_tp() ((uintptr_t)&__rung_thread)
