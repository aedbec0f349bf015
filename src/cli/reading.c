#include "cli/reading.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"

#define DEFAULT_RECORDING "perf.data"

static struct error *parse_names(struct arena *arena, UNUSED const struct option *option,
				 const char *text, void *value)
{
	for (char *rest = arena_string(arena, text); rest;)
		ARENA_PUSH(arena, (struct strings *)value, strsep(&rest, ","));
	return NULL;
}

/* Unlike a target, an event may belong to the idle task, whose id is 0. */
static struct error *parse_numbers(struct arena *arena, UNUSED const struct option *option,
				   const char *text, void *value)
{
	enum {
		RANGE_LIMIT = 8192
	};

	for (char *rest = arena_string(arena, text); rest;) {
		char *last_word = strsep(&rest, ","), *first_word = strsep(&last_word, "-");
		uint64_t first, last;

		if (!units_parse_count(first_word, &first) ||
		    !units_parse_count(last_word ?: first_word, &last) || last > INT32_MAX ||
		    last - first > RANGE_LIMIT)
			return error_usage("'%s' is not a list of numbers", text);
		while (first <= last)
			ARENA_PUSH(arena, (struct pids *)value, (int32_t)first++);
	}
	return NULL;
}

/* An empty word leaves the time as it is. */
static bool parse_instant(struct arena *arena, const char *word, uint64_t *time)
{
	return !word || !*word || units_parse_time(arena_format(arena, "%ss", word), time);
}

static struct error *parse_spans(struct arena *arena, UNUSED const struct option *option,
				 const char *text, void *value)
{
	for (char *rest = arena_string(arena, text); rest;) {
		char *stop = strsep(&rest, " "), *start = strsep(&stop, ",");
		struct range span = { 0, UINT64_MAX };

		if ((!*start && !stop) || !parse_instant(arena, start, &span.start) ||
		    !parse_instant(arena, stop, &span.end) || span.start > span.end)
			return error_hint(error_usage("'%s' is not a span of time", text),
					  "write START,STOP in seconds, as script shows them: "
					  "3.75,4.2; either may be left out");
		span.end += span.end != UINT64_MAX;
		ARENA_PUSH(arena, (struct ranges *)value, span);
	}
	return NULL;
}

static const struct option reading_rows[] = {
	{ 'i', "input", "FILE", OPTION_STRING(struct reading_settings, path),
	  .help = "The recording; - is standard input (default: " DEFAULT_RECORDING ")" },
	{ 0, "vdso", "FILE", OPTION_STRING(struct reading_settings, vdso),
	  .help = "The vdso of the machine that was recorded" },
	{ 0, "no-inline", NULL, OPTION_FLAG(struct reading_settings, no_inline),
	  .help = "Leave inlined frames out of stacks" },
	{ 0, "inline", NULL, OPTION_CLEAR(struct reading_settings, no_inline) },
};

const struct option_group reading_options = OPTION_GROUP("The recording", reading_rows);

#define FILTER(parser, type, member)                                                               \
	OPTION_STORE(parser, type, struct reading_settings, filter.member)

static const struct option selection_rows[] = {
	{ 0, "pid", "PID[,PID]", FILTER(parse_numbers, struct pids, pids),
	  .help = "Only the events of these processes" },
	{ 0, "tid", "TID[,TID]", FILTER(parse_numbers, struct pids, tids),
	  .help = "Only those of these threads" },
	{ 'c', "comm", "NAME[,NAME]", FILTER(parse_names, struct strings, comms),
	  .help = "Only those of threads with these names" },
	{ 0, "comms", "NAME[,NAME]", FILTER(parse_names, struct strings, comms) },
	{ 'C', "cpu", "N[,N-M]", FILTER(parse_numbers, struct pids, cpus),
	  .help = "Only those on these CPUs" },
	{ 0, "time", "START,STOP", FILTER(parse_spans, struct ranges, times),
	  .help = "Only those between these times, in the recording's seconds" },
};

const struct option_group selection_options = OPTION_GROUP("Which events", selection_rows);

/* A pipe is the default only where there is no file, since scripts often leave one open. */
static const char *default_path(void)
{
	struct stat input;

	if (access(DEFAULT_RECORDING, F_OK) != 0 && fstat(STDIN_FILENO, &input) == 0 &&
	    S_ISFIFO(input.st_mode))
		return "-";
	return DEFAULT_RECORDING;
}

struct error *reading_open(struct reading *reading, struct reading_settings *settings,
			   const struct invocation *invocation, bool wants_lines)
{
	struct error *error;

	TRY(search_prepare(&settings->search, invocation));
	if (settings->vdso && access(settings->vdso, R_OK) != 0)
		return error_system(errno, "--vdso %s", settings->vdso);
	error = replay_open(settings->path ?: default_path(), invocation->notifier,
			    &reading->replay);
	if (error && !settings->path)
		return error_hint(error,
				  "name a recording with -i, or make one with 'dwarftap record'");
	TRY(error);
	reading->options = (struct replay_options){
		.tracker = tracker_create(&(struct tracker_options){
			.search = &settings->search.paths,
			.vdso = settings->vdso,
			.no_inline = settings->no_inline,
			.no_lines = !wants_lines,
		}),
		.filter = settings->filter,
		.no_inline = settings->no_inline,
	};
	return NULL;
}

struct error *reading_run(struct reading *reading, struct sink *sink)
{
	struct error *error = replay_run(reading->replay, &reading->options, sink);

	sink_destroy(&sink);
	return error;
}

void reading_close(struct reading *reading)
{
	replay_close(&reading->replay);
	if (reading->options.tracker)
		tracker_destroy(reading->options.tracker);
}
