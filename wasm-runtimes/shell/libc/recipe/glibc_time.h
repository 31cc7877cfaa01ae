// What glibc's files about time expect, beyond glibc.h.

#include <ctype.h>
#include <locale.h>
#include <sys/stat.h>
#include <time.h>

#include "time_locale.h"

#define __TIMESIZE 64
#define __time64_t time_t
#define __stat64_t64 stat
#define ino64_t ino_t
#define __THROW
#define TZDIR "/usr/share/zoneinfo"
#define TZDEFAULT "/etc/localtime"
#define TZDEFRULES "posixrules"
#define __libc_enable_secure 0
#define __libc_lock_define_initialized(storage, name)
#define libc_hidden_weak(name)
#define __isleap(year) ((year) % 4 == 0 && ((year) % 100 != 0 || (year) % 400 == 0))

#define __asprintf asprintf
#define __fileno fileno
#define __fread_unlocked fread
#define __fstat64_time64 fstat
#define __ftello ftello
#define __getc_unlocked getc
#define __gmtime64_r gmtime_r
#define __gmtime_r gmtime_r
#define __localtime_r localtime_r
#define __localtime64_r localtime_r
#define __mktime64 mktime
#define __stat64_time64 stat
#define __strdup strdup
#define __timegm64 timegm

// The locale is always C, as far as times go. It has no eras, and no other digits or names of
// months.
#define __isspace_l(byte, locale) isspace(byte)
#define __strncasecmp_l(one, other, size, locale) strncasecmp(one, other, size)
#define __tolower_l(byte, locale) tolower(byte)
#define __toupper_l(byte, locale) toupper(byte)
#define _nl_get_alt_digit(...) NULL
#define _nl_get_era_entry(...) NULL
#define _nl_parse_alt_digit(...) (-1)
#define _nl_select_era_entry(...) NULL
#define ALTMON_1 MON_1
#define _NL_ABALTMON_1 ABMON_1

struct era_entry {
    int offset;
    int absolute_direction;
    int start_date[3];
    int stop_date[3];
    const char *era_name;
    const char *era_format;
};

extern const unsigned short __mon_yday[2][13];
extern struct tm _tmbuf;
extern int __use_tzfile;
extern char *__tzname[2];
extern int __daylight;
extern long __timezone;

int __offtime(time_t, long, struct tm *);
void __tz_compute(time_t, struct tm *, int);
void __tzfile_compute(time_t, int, long *, int *, struct tm *);
void __tzfile_default(const char *, const char *, int, int);
void __tzfile_read(const char *, size_t, char **);
void __tzset(void);
void __tzset_parse_tz(const char *);
char *__tzstring(const char *);
