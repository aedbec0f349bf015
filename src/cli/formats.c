#include "cli/formats.h"

/* The format, its option, the option's argument, and its help. */
#define CONVERT_FORMATS(ROW)                                                                       \
	ROW(output_ctf, "to-ctf", "DIR", "A CTF 1.8 trace, for babeltrace2 and Trace Compass")     \
	ROW(output_perfetto, "to-perfetto", "FILE",                                                \
	    "Trace Event JSON, for Perfetto; - is standard output")                                \
	ROW(output_pprof, "to-pprof", "FILE",                                                      \
	    "A profile for pprof and the stores that take its format")

#define REPORT_FORMATS(ROW)                                                                        \
	ROW(output_folded, "folded", NULL,                                                         \
	    "Print each stack on a line, with its count of samples")                               \
	ROW(output_flame_graph, "flamegraph", "FILE", "Write a flame graph, as one HTML page")

static struct error *parse_format(UNUSED struct arena *arena, const struct option *option,
				  const char *text, void *value)
{
	struct format_choice *choice = value;

	choice->is_ambiguous |= choice->format && choice->format != option->meaning;
	choice->format = option->meaning;
	choice->option = option->name;
	choice->path = text;
	return NULL;
}

#define DECLARATION(format, ...) extern const struct output_format format;
#define OPTION(format, option, operand, text)                                                      \
	{ 0, option, operand, parse_format, .help = (text), .meaning = &(format) },

CONVERT_FORMATS(DECLARATION)
REPORT_FORMATS(DECLARATION)
static const struct option convert_rows[] = { CONVERT_FORMATS(OPTION) };
static const struct option report_rows[] = { REPORT_FORMATS(OPTION) };

const struct option_group convert_formats = OPTION_GROUP("Formats", convert_rows);
const struct option_group report_formats = OPTION_GROUP("In place of the table", report_rows);

void formats_list(const struct option_group *formats, struct text *text)
{
	for (size_t i = 0; i < formats->count; i++) {
		if (i > 0)
			text_add(text, i + 1 < formats->count ? ", " : " and ");
		text_format(text, "--%s", formats->options[i].name);
	}
}
