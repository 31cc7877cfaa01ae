// Stands in for <sys/stat.h>, to declare the umask of c/files.c.
#pragma once
#include_next <sys/stat.h>
mode_t umask(mode_t mask);
