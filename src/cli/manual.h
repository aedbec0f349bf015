/* The tables of commands and options, as man pages and as words for shell completion. */
#pragma once

#include "base/text.h"
#include "cli/command.h"

/* In both, a NULL command means dwarftap as a whole. */
void manual_add_page(struct text *text, const struct command *command);

/* A line for each command or option: the word, its argument's name and its help, between tabs. */
void manual_add_words(struct text *text, const struct command *command);
