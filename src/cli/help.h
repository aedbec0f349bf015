/* --help, made from the tables of commands and options. */
#pragma once

#include "base/writer.h"
#include "cli/command.h"

/* Writes the help of a command, or with NULL that of the whole program. */
MUST_CHECK struct error *help_print(const struct command *command, int descriptor);

#define HELP_TAGLINE "trace running programs by the names in their source"

/* Those of dwarftap as a whole. The last is empty. */
extern const struct example help_first_examples[];
