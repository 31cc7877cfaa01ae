// Stands in for Readline, so that an interactive bc climbs.

#include <readline/history.h>
#include <readline/readline.h>
#include <rung.h>

const char *rl_readline_name;
FILE *rl_instream;

static _Noreturn void climb(void) {
    __rung_climb("an interactive bc needs Linux");
}

char *readline(const char *prompt) {
    climb();
}

void using_history(void) {
    climb();
}

void add_history(const char *line) {
    climb();
}

void stifle_history(int most) {
    climb();
}

int unstifle_history(void) {
    climb();
}
