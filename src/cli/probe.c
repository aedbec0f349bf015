/* dwarftap probe: perf probe's command line. */
#include "cli/probe.h"

#include <unistd.h>

#include "base/memory.h"
#include "cli/diagnostics.h"

static void add_request(struct arena *arena, struct probe_requests *requests, const char *text)
{
	ARENA_PUSH(arena, &requests->probes, (struct probe_request){ text, requests->target });
	requests->is_target_used = true;
}

static struct error *parse_probe(struct arena *arena, const struct option *option, const char *text,
				 void *value)
{
	struct probe_requests *requests = value;

	requests->adds |= option->letter == 'a';
	requests->defines |= option->letter == 'D';
	add_request(arena, requests, text);
	return NULL;
}

static void name_target(struct probe_requests *requests, struct target_name target)
{
	requests->is_target_used = !requests->target.name && requests->probes.count;
	if (requests->is_target_used)
		FOR_EACH(probe, &requests->probes)
			probe->target = target;
	requests->target = target;
}

static struct error *parse_target(UNUSED struct arena *arena, const struct option *option,
				  const char *text, void *value)
{
	name_target(value, (struct target_name){ text, .is_program = option->letter == 'x' });
	return NULL;
}

#define RUN struct probe_run
#define REQUEST(parser) OPTION_STORE(parser, struct probe_requests, RUN, requests)

static const struct option action_rows[] = {
	{ 'a', "add", "PROBE", REQUEST(parse_probe), .help = "Add its events; may be repeated" },
	{ 'D', "definition", "PROBE", REQUEST(parse_probe),
	  .help = "Print the lines that --add would write to tracefs; may be repeated" },
	{ 'd', "del", "[GROUP:]EVENT", OPTION_STRINGS(RUN, deletions),
	  .help = "Delete the events that match a glob or a filter" },
	{ 'l', "list", "FILTER", OPTION_STRING(RUN, list), .implied = "*",
	  .help = "List the events" },
	{ 'L', "line", "RANGE", OPTION_STRING(RUN, lines),
	  .help = "Show source, with numbers on the lines that can be probed" },
	{ 'V', "vars", "POINT", OPTION_STRING(RUN, variables),
	  .help = "List the variables that can be fetched there" },
	{ 'F', "funcs", "FILTER", OPTION_STRING(RUN, functions), .implied = "",
	  .help = "List the functions" },
};

static const struct option target_rows[] = {
	{ 'x', "exec", "FILE", REQUEST(parse_target), .help = "Probe this program or library" },
	{ 'm', "module", "NAME|FILE", REQUEST(parse_target), .help = "Probe this kernel module" },
	{ 0, "target-ns", "PID", OPTION_NUMBER(RUN, namespace_pid), .minimum = 1,
	  .maximum = INT32_MAX, .help = "Take -x as a path in this process's mount namespace" },
};

static const struct option manner_rows[] = {
	{ 'f', "force", NULL, OPTION_FLAG(RUN, force),
	  .help = "Add an event whose name exists, with a number after it" },
	{ 'n', "dry-run", NULL, OPTION_FLAG(RUN, dry_run), .help = "Add and delete nothing" },
	{ 0, "no-inlines", NULL, OPTION_FLAG(RUN, no_inlines), .help = "Leave inlined copies out" },
	{ 0, "max-probes", "N", OPTION_NUMBER(RUN, site_limit), .minimum = 1,
	  .help = "Refuse a probe with more sites than this (128)" },
	{ 0, "bootconfig", NULL, OPTION_FLAG(RUN, bootconfig),
	  .help = "With -D: print in the syntax of the kernel's boot configuration" },
	{ 0, "externs", NULL, OPTION_FLAG(RUN, externs), .help = "With -V: list globals too" },
	{ 0, "filter", "FILTER", OPTION_STRING(RUN, filter),
	  .help = "With -V or -F: list only what matches globs joined by !, & and |" },
	{ 0, "demangle", NULL, OPTION_FLAG(RUN, demangle), .help = NULL },
	{ 0, "no-demangle", NULL, OPTION_CLEAR(RUN, demangle),
	  .help = "With -F: list a program's names as the linker has them" },
	{ 0, "demangle-kernel", NULL, OPTION_FLAG(RUN, demangle_kernel),
	  .help = "With -F: list the kernel's names as the source has them" },
	{ 0, "no-demangle-kernel", NULL, OPTION_CLEAR(RUN, demangle_kernel), .help = NULL },
	{ 'q', "quiet", NULL, OPTION_FLAG(RUN, quiet), .help = "Print no messages" },
	{ 'v', "verbose", NULL, OPTION_FLAG(RUN, verbose),
	  .help = "Print what is written to tracefs" },
	{ 0, "cache", NULL, OPTION_FLAG(RUN, cache), .help = NULL },
	{ 0, "range", NULL, OPTION_FLAG(RUN, ranges), .help = NULL },
};

static const struct option_group action_options = OPTION_GROUP("What to do", action_rows);
static const struct option_group place_options =
	OPTION_GROUP("Where, if not in the kernel", target_rows);
static const struct option_group manner_options = OPTION_GROUP("How", manner_rows);

/* A first word that is a path is the target, and all the others are one probe. */
static void take_operands(struct probe_run *run, const struct strings *operands)
{
	AUTO_TEXT struct text probe = { 0 };

	FOR_EACH(word, operands) {
		if (word == operands->items && **word == '/' && !run->requests.target.name &&
		    access(*word, F_OK) == 0)
			name_target(&run->requests,
				    (struct target_name){ *word, !string_ends_with(*word, ".ko") });
		else
			text_format(&probe, probe.length ? " %s" : "%s", *word);
	}
	run->requests.adds |= probe.length > 0;
	if (probe.length)
		add_request(run->arena, &run->requests,
			    arena_string(run->arena, text_string(&probe)));
}

static struct error *check_options(const struct probe_run *run)
{
	if (run->cache)
		return error_hint(
			error_usage("--cache is not supported: dwarftap keeps no probe cache"),
			"to keep probes, save the output of -D; markers need only -x");
	if (run->ranges)
		return error_hint(error_usage("--range is not supported"),
				  "'dwarftap vars' says why a variable has no value at a point");
	if (run->bootconfig && !run->requests.defines)
		return error_usage("--bootconfig is only for -D");
	if (run->externs && !run->variables)
		return error_usage("--externs is only for -V");
	if (run->filter && !run->variables && !run->functions)
		return error_usage("--filter is only for -V and -F; -l and -d take their own");
	if (run->quiet && run->verbose)
		return error_usage("-q and -v cannot go together");
	if (run->requests.probes.count && !run->requests.is_target_used)
		return error_usage("no probe follows %s", run->requests.target.name);
	return NULL;
}

static struct error *act(struct probe_run *run)
{
	const struct {
		bool is_wanted;
		const char *option;
		struct error *(*perform)(struct probe_run *run);
	} actions[] = {
		{ run->requests.adds || run->deletions.count, run->requests.adds ? "-a" : "-d", probe_edit },
		{ run->requests.defines, "-D", probe_define },
		{ run->list, "-l", probe_list },
		{ run->lines, "-L", probe_show_lines },
		{ run->variables, "-V", probe_show_variables },
		{ run->functions, "-F", probe_show_functions },
	}, *chosen = NULL;

	TRY(check_options(run));
	for (size_t i = 0; i < ARRAY_LENGTH(actions); i++) {
		if (actions[i].is_wanted && chosen)
			return error_usage("%s and %s cannot go together", chosen->option,
					   actions[i].option);
		if (actions[i].is_wanted)
			chosen = &actions[i];
	}
	if (!chosen)
		return error_hint(
			error_usage("probe needs a PROBE, or one of -a, -D, -d, -l, -L, -V and -F"),
			"'dwarftap probe --help' has examples");
	TRY(chosen->perform(run));
	return writer_finish(run->output);
}

static struct error *run_probe(struct invocation *invocation, void *settings)
{
	AUTO_WRITER struct writer *messages =
		writer_from_descriptor(STDERR_FILENO, "standard error");
	AUTO_WRITER struct writer *output = NULL;
	struct probe_run *run = settings;
	struct error *error;

	TRY(writer_open(NULL, 0, &output));
	TRY(search_prepare(&run->search, invocation));
	run->arena = invocation->arena;
	run->notifier = run->search.paths.notifier = run->quiet ? NULL : invocation->notifier;
	run->output = output;
	run->messages = messages;
	take_operands(run, &invocation->operands);
	error = act(run);
	probe_close_targets(run);
	if (!run->quiet || run->verbose) {
		error_free(writer_flush(messages));
		return error;
	}
	if (error)
		invocation->exit_status = error->kind == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
	error_free(error);
	return NULL;
}

const struct command command_probe = {
	.name = "probe",
	.summary = "Define events for perf and ftrace, with perf probe's own flags",
	.operands = "[PROBE]",
	.description = "The events stay in tracefs until they are deleted. What the kernel's fetch "
		       "arguments cannot express is refused: 'dwarftap trace' reads it.",
	.examples =
		(const struct example[]){
			{ "Add an event with two arguments",
			  "probe -x ./server 'handle req->path:string size'" },
			{ "Add one in the kernel", "probe 'vfs_read%return $retval'" },
			{ "See which lines of a function can be probed",
			  "probe -x ./server -L handle" },
			{ "Make a definition for a board that has no debug info",
			  "probe -k board/vmlinux -D 'vfs_read file->f_pos count'" },
			{ "Delete a program's events", "probe -d 'probe_server:*'" },
			{ 0 },
		},
	.options =
		(const struct option_use[]){
			{ &action_options, 0 },
			{ &place_options, 0 },
			{ &manner_options, 0 },
			{ &search_options, offsetof(struct probe_run, search) },
			{ 0 },
		},
	.maximum_operands = SIZE_MAX,
	.allows_prefixes = true,
	.settings_size = sizeof(struct probe_run),
	.defaults = &(const struct probe_run){ .site_limit = 128, .demangle = true },
	.run = run_probe,
};
