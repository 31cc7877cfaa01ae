#include <stdlib.h>
size_t __rung_mb_cur_max = 1;
