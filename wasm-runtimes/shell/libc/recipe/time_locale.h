// The names of days and months, in the form that glibc's files read. c/locale.c defines them.

struct __locale_data {
    union {
        const char *string;
        unsigned word;
    } values[0x33];
};

extern const struct __locale_data _nl_C_LC_TIME;

#define _NL_ITEM_INDEX(item) ((item) & 0xffff)
// The last value, which is 0.
#define _NL_TIME_ERA_NUM_ENTRIES 0x32
