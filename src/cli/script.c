/* dwarftap script */
#include <unistd.h>

#include "cli/reading.h"
#include "output/json_sink.h"
#include "output/script_sink.h"
#include "output/text_sink.h"

struct script_settings {
	struct reading_settings reading;
	struct output_settings output;
	struct script_sink_options layout;
	struct text_sink_options probe_text;
	bool hide_stacks;
};

static struct error *parse_columns(UNUSED struct arena *arena, UNUSED const struct option *option,
				   const char *text, void *value)
{
	return script_columns_choose(value, text);
}

static const struct option layout_rows[] = {
	{ 'F', "fields", "LIST",
	  OPTION_STORE(parse_columns, struct script_columns, struct script_settings,
		       layout.columns),
	  .help = "Print these fields, or with + and - change the usual ones: comm, pid, tid, cpu, "
		  "time, period, event, trace, addr, ip, sym, symoff, dso, srcline" },
	{ 'G', "hide-call-graph", NULL, OPTION_FLAG(struct script_settings, hide_stacks),
	  .help = "Print only the innermost frame" },
	{ 0, "ns", NULL, OPTION_FLAG(struct script_settings, layout.nanoseconds),
	  .help = "Print times to the nanosecond" },
	{ 0, "flow", NULL, OPTION_FLAG(struct script_settings, probe_text.flow),
	  .help = "Show the calls that record --flow kept as a tree for each thread" },
};

static const struct option_group layout_options = OPTION_GROUP("Layout", layout_rows);

static struct error *run_script(struct invocation *invocation, void *data)
{
	struct script_settings *settings = data;
	bool is_json = settings->output.json;
	AUTO_READING struct reading reading = { 0 };
	AUTO_WRITER struct writer *output = NULL;
	AUTO_WRITER struct writer *summary = writer_from_descriptor(STDERR_FILENO, "the summary");
	CLEANUP(sink_destroy) struct sink *probes = NULL;

	if (is_json && settings->layout.columns.is_chosen)
		return error_usage("-F chooses the fields of text; --json always has them all");
	TRY(reading_open(&reading, &settings->reading, invocation,
			 is_json || script_columns_have_lines(&settings->layout.columns)));
	TRY(output_open(&settings->output, WRITER_PRIVATE, &output));
	reading.options.innermost_only = settings->hide_stacks;
	reading.options.describe = !is_json;
	if (is_json)
		return reading_run(&reading, json_sink_create(output, NULL));

	summary->color = terminal_wants_color(STDERR_FILENO, settings->output.color);
	settings->probe_text.summary = summary;
	probes = text_sink_create(output, &settings->probe_text);
	settings->layout.probes = probes;
	return reading_run(&reading, script_sink_create(output, &settings->layout));
}

const struct command command_script = {
	.name = "script",
	.summary = "Print every event of a recording",
	.description =
		"Reads any perf.data, from any machine. Samples and tracepoints are printed in the "
		"layout of perf script, and dwarftap's own probes as trace prints them.",
	.examples =
		(const struct example[]){
			{ "Print perf.data", "script" },
			{ "Read a board's recording with a copy of its files",
			  "script -i board/perf.data --symfs board/rootfs" },
			{ "Show source lines, for one program",
			  "script -F +srcline --comm player" },
			{ "Feed another program", "script --json" },
			{ 0 },
		},
	.options =
		(const struct option_use[]){
			READING_OPTIONS(struct script_settings, reading),
			{ &layout_options, 0 },
			{ &output_options, offsetof(struct script_settings, output) },
			{ &text_options, offsetof(struct script_settings, probe_text) },
			{ 0 },
		},
	.settings_size = sizeof(struct script_settings),
	.run = run_script,
};
