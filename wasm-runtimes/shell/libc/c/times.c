// The entries to glibc's own code for time zones and the text of times.

#include <time.h>

struct tm *__tz_convert(time_t seconds, int is_local, struct tm *result);
size_t __strftime_l(char *text, size_t room, const char *format, const struct tm *time,
                    locale_t locale);
char *__strptime_l(const char *text, const char *format, struct tm *time, locale_t locale);

// Given this place for its result, `__tz_convert` looks at TZ again.
struct tm _tmbuf;

struct tm *localtime_r(const time_t *seconds, struct tm *result) {
    return __tz_convert(*seconds, 1, result);
}

struct tm *localtime(const time_t *seconds) {
    return localtime_r(seconds, &_tmbuf);
}

struct tm *gmtime_r(const time_t *seconds, struct tm *result) {
    return __tz_convert(*seconds, 0, result);
}

struct tm *gmtime(const time_t *seconds) {
    return gmtime_r(seconds, &_tmbuf);
}

size_t strftime(char *text, size_t room, const char *format, const struct tm *time) {
    return __strftime_l(text, room, format, time, NULL);
}

char *strptime(const char *text, const char *format, struct tm *time) {
    return __strptime_l(text, format, time, NULL);
}
