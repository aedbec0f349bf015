/* dwarftap convert --to-FORMAT PATH */
#include <string.h>
#include <unistd.h>

#include "cli/formats.h"
#include "cli/reading.h"

struct convert_settings {
	struct reading_settings reading;
	struct format_choice choice;
};

static struct error *ask_for_one_format(void)
{
	AUTO_TEXT struct text names = { 0 };

	formats_list(&convert_formats, &names);
	return error_usage("convert needs one of %s", text_string(&names));
}

static struct error *create_sink(const struct format_choice *choice,
				 const struct environment *environment, struct writer **output,
				 struct sink **sink)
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
			{ &convert_formats, offsetof(struct convert_settings, choice) },
			READING_OPTIONS(struct convert_settings, reading),
			{ 0 },
		},
	.settings_size = sizeof(struct convert_settings),
	.run = run_convert,
};
