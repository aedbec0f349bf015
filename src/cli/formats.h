/* The options that choose an output format. Their settings are a `struct format_choice`. */
#pragma once

#include "base/text.h"
#include "cli/options.h"
#include "output/format.h"

struct format_choice {
	const struct output_format *format; /* NULL if none was chosen */
	const char *option;		    /* the name of the one that chose it */
	const char *path;		    /* NULL if that takes none */
	bool is_ambiguous;
};

extern const struct option_group convert_formats, report_formats;

/* Appends "--a, --b and --c". */
void formats_list(const struct option_group *formats, struct text *text);
