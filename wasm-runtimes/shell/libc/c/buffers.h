// What streams.c needs of buffers.c.

#include "stdio_impl.h"

// Gives a descriptor's stream a new buffer, which its `cookie` owns.
void __rung_give_buffer(FILE *file, size_t size);
