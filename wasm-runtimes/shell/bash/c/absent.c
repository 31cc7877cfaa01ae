// What bash takes from shared libraries and from the network. All of it climbs.

#include <rung.h>

#define CLIMBS(declaration, reason) \
    declaration { __rung_climb(reason " needs Linux"); }

CLIMBS(void *dlopen(const char *path, int flags), "a loadable builtin")
CLIMBS(void *dlsym(void *library, const char *name), "a loadable builtin")
CLIMBS(int dlclose(void *library), "a loadable builtin")
CLIMBS(char *dlerror(void), "a loadable builtin")

char PC, *BC, *UP;
CLIMBS(int tgetent(char *buffer, const char *name), "a terminal")
CLIMBS(int tgetflag(const char *name), "a terminal")
CLIMBS(int tgetnum(const char *name), "a terminal")
CLIMBS(char *tgetstr(const char *name, char **area), "a terminal")
CLIMBS(char *tgoto(const char *format, int column, int row), "a terminal")
CLIMBS(int tputs(const char *text, int lines, int (*put)(int)), "a terminal")

CLIMBS(int netopen(char *path), "a connection")
