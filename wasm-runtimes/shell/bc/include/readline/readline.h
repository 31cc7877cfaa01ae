// The part of Readline that bc uses. See ../../c/readline.c.
#pragma once

#include <stdio.h>

extern const char *rl_readline_name;
extern FILE *rl_instream;

char *readline(const char *prompt);
