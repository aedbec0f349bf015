/*
 * Options are rows in tables, which drive the parser, --help and anything else that lists them.
 * A row says where in a settings struct its value goes.
 */
#pragma once

#include "base/error.h"
#include "base/vector.h"

struct option;

/* Stores `text`, which is NULL for an option that takes none, at `value`. */
typedef struct error *option_parser(struct arena *arena, const struct option *option,
				    const char *text, void *value);

struct option {
	char letter;	      /* 0 if it has no short form */
	const char *name;     /* without its dashes */
	const char *argument; /* what help calls it: FILE, DIR, N; NULL if it takes none */
	option_parser *parse;
	size_t offset;
	const char *help; /* NULL hides it */

	uint64_t minimum, maximum; /* of a number, size or time; a maximum of 0 is none */
	const char *implied;	   /* if set, the argument may be left out, and is then this */
	const void *meaning;	   /* for a parser that several rows share */
};

struct option_group {
	const char *title;
	const struct option *options;
	size_t count;
};

#define OPTION_GROUP(title, options)                                                               \
	{                                                                                          \
		title, options, ARRAY_LENGTH(options)                                              \
	}

/* A group, and where the struct that its rows describe lies in a command's settings. */
struct option_use {
	const struct option_group *group;
	size_t offset;
};

option_parser option_parse_flag, option_parse_clear, option_parse_string, option_parse_strings,
	option_parse_number, option_parse_size, option_parse_time, option_parse_pids,
	option_parse_choice;

/*
 * A row is `{ 'n', "count", "N", OPTION_NUMBER(struct settings, count), .help = "..." }`. It does
 * not compile unless the member has the type that is named here.
 */
#define OPTION_STORE(parser, type, settings, member)                                               \
	.parse = (parser),                                                                         \
	.offset = _Generic(&((settings *)0)->member, __typeof__(type) *: offsetof(settings, member))

#define OPTION_FLAG(...) OPTION_STORE(option_parse_flag, bool, __VA_ARGS__)
#define OPTION_CLEAR(...) OPTION_STORE(option_parse_clear, bool, __VA_ARGS__) /* sets false */
#define OPTION_STRING(...) OPTION_STORE(option_parse_string, const char *, __VA_ARGS__)
#define OPTION_STRINGS(...) OPTION_STORE(option_parse_strings, struct strings, __VA_ARGS__)
#define OPTION_NUMBER(...) OPTION_STORE(option_parse_number, uint64_t, __VA_ARGS__)
#define OPTION_SIZE(...) OPTION_STORE(option_parse_size, uint64_t, __VA_ARGS__)
/* Nanoseconds. A number with no unit is seconds. */
#define OPTION_TIME(...) OPTION_STORE(option_parse_time, uint64_t, __VA_ARGS__)
#define OPTION_PIDS(...) OPTION_STORE(option_parse_pids, struct pids, __VA_ARGS__)
/* The argument is written "auto|always|never", and an enum gets the chosen word's index. */
#define OPTION_CHOICE(...) OPTION_STORE(option_parse_choice, unsigned, __VA_ARGS__)

/* What is left of a command line when its options are taken out. */
struct operands {
	struct strings words;
	char *const *after_dashes; /* what follows `--`, ending with NULL; NULL without `--` */
	bool wants_help;
};

/* `arguments` ends with NULL, and `uses` with a NULL group. Strings are not copied. */
MUST_CHECK struct error *options_parse(struct arena *arena, const struct option_use *uses,
				       bool allows_prefixes, char *const *arguments, void *settings,
				       struct operands *operands);
