/* dwarftap report */
#include "cli/reading.h"
#include "output/profile_text.h"

enum {
	ROWS_ON_TERMINAL = 40
};

struct report_settings {
	struct reading_settings reading;
	struct output_settings output;
	const char *event, *flame_graph;
	bool folded;
	unsigned order;
	uint64_t top; /* UINT64_MAX to suit the output */
};

static const struct option report_rows[] = {
	{ 0, "folded", NULL, OPTION_FLAG(struct report_settings, folded),
	  .help = "Print each stack on a line, with its count of samples" },
	{ 0, "flamegraph", "FILE", OPTION_STRING(struct report_settings, flame_graph),
	  .help = "Write a flame graph, as one HTML page" },
	{ 'e', "event", "NAME", OPTION_STRING(struct report_settings, event),
	  .help = "Only this event of a recording that has several" },
	{ 0, "sort", "self|total", OPTION_CHOICE(struct report_settings, order),
	  .help = "Order the table by a function's own share, or by that with its callees" },
	{ 0, "top", "N", OPTION_NUMBER(struct report_settings, top),
	  .help = "Show the first N functions; 0 shows all (40 on a terminal, else all)" },
};

static const struct option_group report_options = OPTION_GROUP("The summary", report_rows);

static void add_name(struct text *list, const char *name)
{
	text_format(list, "%s%s", list->length ? ", " : "", name);
}

/* Folded stacks have no place for an event's name, so this says what they count. */
static void explain_counts(const struct profile *profile, bool is_chosen, struct notifier *notifier)
{
	AUTO_TEXT struct text counted = { 0 };
	AUTO_TEXT struct text left_out = { 0 };
	size_t kinds = 0;

	FOR_EACH(event, &profile->events) {
		bool is_counted = event->is_sample || !profile->sample_tree;

		if (event->is_kept)
			add_name(is_counted ? &counted : &left_out, event->name);
		kinds += event->is_kept && is_counted;
	}
	if (kinds > 1)
		notice(notifier, NOTICE_WARNING,
		       "the counts add up several events (%s); choose one with --event",
		       text_string(&counted));
	else if (kinds && !profile->sample_tree && !is_chosen)
		notice(notifier, NOTICE_NOTE, "there are no samples, so the counts are of %s",
		       text_string(&counted));
	if (left_out.length)
		notice(notifier, NOTICE_NOTE, "only samples are counted; --event chooses %s",
		       text_string(&left_out));
}

static struct error *check_events(const struct profile *profile,
				  const struct report_settings *settings, struct notifier *notifier)
{
	AUTO_TEXT struct text names = { 0 };

	FOR_EACH(event, &profile->events)
		add_name(&names, event->name);
	if (!profile->events.count)
		notice(notifier, NOTICE_WARNING, "there are no samples to report");
	else if (profile->nodes.count == 1)
		return error_hint(
			error_usage("there are no samples of the event '%s'", settings->event),
			"the recording has %s", text_string(&names));
	else if (settings->folded)
		explain_counts(profile, settings->event, notifier);
	return NULL;
}

static struct error *write_flame_graph(const struct profile *profile, const struct reading *reading,
				       struct writer *output)
{
	const struct environment *environment = replay_environment(reading->replay);
	const char *facts[] = { environment->host_name, environment->machine,
				environment->kernel_release };
	AUTO_TEXT struct text subtitle = { 0 };
	AUTO_TEXT struct text command = { 0 };

	text_add_joined(&command, &environment->command_line, " ");
	for (size_t i = 0; i < ARRAY_LENGTH(facts); i++)
		if (facts[i] && *facts[i])
			text_format(&subtitle, "%s · ", facts[i]);
	text_add(&subtitle, command.length ? text_string(&command) : "flame graph");
	return profile_write_flame_graph(profile, reading->name, text_string(&subtitle), output);
}

static struct error *write_table(const struct profile *profile,
				 const struct report_settings *settings, struct writer *output)
{
	bool is_for_person = !settings->output.json && terminal_columns(output->descriptor);
	struct profile_table_options options = { .order = settings->order,
						 .row_limit = settings->top,
						 .json = settings->output.json };

	if (settings->top == UINT64_MAX && is_for_person)
		options.row_limit = ROWS_ON_TERMINAL;
	return profile_write_table(profile, &options, output);
}

static struct error *run_report(struct invocation *invocation, void *data)
{
	struct report_settings *settings = data;
	struct profile_options options = { settings->event, .names_only = settings->folded };
	CLEANUP(profile_free) struct profile profile = { 0 };
	AUTO_READING struct reading reading = { 0 };
	AUTO_WRITER struct writer *output = NULL;

	if (settings->folded + settings->output.json + !!settings->flame_graph > 1)
		return error_usage("choose one of --json, --folded and --flamegraph");
	if ((settings->folded || settings->flame_graph) &&
	    (settings->top != UINT64_MAX || settings->order != PROFILE_BY_SELF))
		return error_usage(
			"--top and --sort choose the rows of a table, and there is none");
	if (settings->flame_graph && settings->output.path)
		return error_usage("--flamegraph names its own file, so -o has no use");
	settings->output.path = settings->flame_graph ?: settings->output.path;
	TRY(reading_open(&reading, &settings->reading, invocation, false));
	TRY(output_open(&settings->output, WRITER_ATOMIC, &output));
	TRY(reading_replay(&reading, profile_sink_create(&profile, &options)));
	TRY(check_events(&profile, settings, invocation->notifier));
	if (settings->flame_graph)
		TRY(write_flame_graph(&profile, &reading, output));
	else if (settings->folded)
		TRY(profile_write_folded(&profile, output));
	else
		TRY(write_table(&profile, settings, output));
	TRY(writer_finish(output));
	reading_explain_stacks(&reading);
	return NULL;
}

const struct command command_report = {
	.name = "report",
	.summary = "Summarise a recording: a table, folded stacks or a flame graph",
	.description =
		"The table gives each function's share of the samples: those taken in its own code "
		"(self), and those taken in it or in anything that it called (total).",
	.examples =
		(const struct example[]){
			{ "See where the time went", "report" },
			{ "Draw a board's recording, with a copy of its files",
			  "report -i board/perf.data --symfs board/rootfs --flamegraph "
			  "frames.html" },
			{ "Feed speedscope or another viewer", "report --folded -o stacks.txt" },
			{ 0 },
		},
	.options =
		(const struct option_use[]){
			{ &report_options, 0 },
			READING_OPTIONS(struct report_settings, reading),
			{ &output_options, offsetof(struct report_settings, output) },
			{ 0 },
		},
	.settings_size = sizeof(struct report_settings),
	.defaults = &(const struct report_settings){ .top = UINT64_MAX },
	.run = run_report,
};
