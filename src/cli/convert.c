#include "cli/reading.h"
#include "output/ctf_sink.h"
#include "output/perfetto_sink.h"
#include "output/pprof_sink.h"

struct convert_settings {
	struct reading_settings reading;
	const char *ctf, *perfetto, *pprof;
};

static const struct option format_rows[] = {
	{ 0, "to-ctf", "DIR", OPTION_STRING(struct convert_settings, ctf),
	  .help = "A CTF 1.8 trace, for babeltrace2 and Trace Compass" },
	{ 0, "to-perfetto", "FILE", OPTION_STRING(struct convert_settings, perfetto),
	  .help = "Trace Event JSON, for Perfetto; - is standard output" },
	{ 0, "to-pprof", "FILE", OPTION_STRING(struct convert_settings, pprof),
	  .help = "A profile for pprof and the stores that take its format" },
};

static const struct option_group format_options = OPTION_GROUP("Formats", format_rows);

static struct error *create_sink(const struct convert_settings *settings,
				 const struct environment *environment, struct writer **output,
				 struct sink **sink)
{
	if (settings->ctf)
		return ctf_sink_create(settings->ctf, environment, sink);
	TRY(writer_open(settings->perfetto ?: settings->pprof, WRITER_PRIVATE | WRITER_ATOMIC,
			output));
	*sink = settings->perfetto ? perfetto_sink_create(*output)
				   : pprof_sink_create(*output, environment);
	return NULL;
}

static struct error *run_convert(struct invocation *invocation, void *data)
{
	struct convert_settings *settings = data;
	const char *format = settings->ctf ? "CTF" : settings->pprof ? "pprof" : "Perfetto";
	AUTO_READING struct reading reading = { 0 };
	AUTO_WRITER struct writer *output = NULL;
	struct sink *sink;

	if (!!settings->ctf + !!settings->perfetto + !!settings->pprof != 1)
		return error_usage("convert needs one of --to-ctf, --to-perfetto and --to-pprof");
	TRY(error_context(reading_open(&reading, &settings->reading, invocation, settings->pprof),
			  "opening the recording"));
	TRY(error_context(create_sink(settings, replay_environment(reading.replay), &output, &sink),
			  "creating the %s output", format));
	TRY(error_context(reading_run(&reading, sink), "converting to %s", format));
	if (replay_totals(reading.replay)->aggregates)
		notice(invocation->notifier, NOTICE_WARNING,
		       "%s has no place for the recording's aggregates; 'dwarftap script' shows "
		       "them",
		       format);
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
			  "convert -i board.data --to-ctf board-ctf" },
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
