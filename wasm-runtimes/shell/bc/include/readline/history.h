// The part of Readline's history that bc uses. See ../../c/readline.c.
#pragma once

void using_history(void);
void add_history(const char *line);
void stifle_history(int most);
int unstifle_history(void);
