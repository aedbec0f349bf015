/* dwarftap convert --to-FORMAT PATH */
#include <string.h>
#include <unistd.h>

#include "cli/reading.h"
#include "output/format.h"

struct choice {
	const struct output_format *format;
	const char *path;
	bool is_ambiguous;
};

struct convert_settings {
	struct reading_settings reading;
	struct choice choice;
};

static struct error *parse_format(UNUSED struct arena *arena, const struct option *option,
				  const char *text, void *value)
{
	struct choice *choice = value;

	choice->is_ambiguous |= choice->format && choice->format != option->meaning;
	choice->format = option->meaning;
	choice->path = text;
	return NULL;
}

#define FORMAT(format)                                                                             \
	OPTION_STORE(parse_format, struct choice, struct convert_settings, choice),                \
		.meaning = &(format)

static const struct option format_rows[] = {
	{ 0, "to-ctf", "DIR", FORMAT(output_ctf),
	  .help = "A CTF 1.8 trace, for babeltrace2 and Trace Compass" },
	{ 0, "to-perfetto", "FILE", FORMAT(output_perfetto),
	  .help = "Trace Event JSON, for Perfetto; - is standard output" },
	{ 0, "to-pprof", "FILE", FORMAT(output_pprof),
	  .help = "A profile for pprof and the stores that take its format" },
};
static const struct option_group format_options = OPTION_GROUP("Formats", format_rows);

static struct error *ask_for_one_format(void)
{
	AUTO_TEXT struct text names = { 0 };

	for (size_t i = 0; i < ARRAY_LENGTH(format_rows); i++) {
		if (i > 0)
			text_add(&names, i + 1 < ARRAY_LENGTH(format_rows) ? ", " : " and ");
		text_format(&names, "--%s", format_rows[i].name);
	}
	return error_usage("convert needs one of %s", text_string(&names));
}

static struct error *create_sink(const struct choice *choice, const struct environment *environment,
				 struct writer **output, struct sink **sink)
{
	if (choice->format->create_in_folder)
		return choice->format->create_in_folder(choice->path, environment, sink);
	TRY(writer_open(choice->path, WRITER_PRIVATE | WRITER_ATOMIC, output));
	*sink = choice->format->create_in_file(*output, environment);
	return NULL;
}

static struct error *run_convert(struct invocation *invocation, void *data)
{
	struct convert_settings *settings = data;
	const struct output_format *format = settings->choice.format;
	AUTO_READING struct reading reading = { 0 };
	AUTO_WRITER struct writer *output = NULL;
	struct sink *sink = NULL;

	if (!format || settings->choice.is_ambiguous)
		return ask_for_one_format();
	if (format->is_binary && strcmp(settings->choice.path, "-") == 0 && isatty(STDOUT_FILENO))
		return error_usage("%s is not text: send it to a file or a pipe", format->name);
	TRY(error_context(reading_open(&reading, &settings->reading, invocation, format->has_lines),
			  "opening the recording"));
	TRY(error_context(
		create_sink(&settings->choice, replay_environment(reading.replay), &output, &sink),
		"creating the %s output", format->name));
	TRY(error_context(reading_run(&reading, sink), "converting to %s", format->name));
	if (replay_totals(reading.replay)->aggregates)
		notice(invocation->notifier, NOTICE_WARNING,
		       "%s has no place for the recording's aggregates; 'dwarftap script' shows "
		       "them",
		       format->name);
	return NULL;
}

const struct command command_convert = {
	.name = "convert",
	.summary = "Convert a recording for another viewer",
	.description = "Takes any perf.data. The output appears only once it is complete, and only "
		       "its owner can read it.",
	.examples =
		(const struct example[]){
			{ "See calls on a timeline, at ui.perfetto.dev",
			  "convert --to-perfetto calls.json" },
			{ "Make a profile for 'go tool pprof'", "convert --to-pprof cpu.pb.gz" },
			{ "Make a trace for babeltrace2",
			  "convert -i board/perf.data --to-ctf board-ctf" },
			{ 0 },
		},
	.options =
		(const struct option_use[]){
			{ &format_options, 0 },
			READING_OPTIONS(struct convert_settings, reading),
			{ 0 },
		},
	.settings_size = sizeof(struct convert_settings),
	.run = run_convert,
};
