#include "cli/groups.h"

#include <errno.h>
#include <sys/stat.h>

static const struct option search_rows[] = {
	{ 0, "debug-dir", "DIR", OPTION_STRINGS(struct search_settings, paths.debug_directories),
	  .help = "Look for detached debug files here too; may be repeated" },
	{ 's', "source", "DIR", OPTION_STRINGS(struct search_settings, paths.source_directories),
	  .help = "Look for source files here too; may be repeated" },
	{ 0, "symfs", "DIR", OPTION_STRING(struct search_settings, paths.root),
	  .help = "Look for every file under DIR, another machine's root" },
	{ 'k', "vmlinux", "FILE", OPTION_STRING(struct search_settings, vmlinux),
	  .help = "The kernel's debug info" },
};

const struct option_group search_options = OPTION_GROUP("Finding files", search_rows);

static struct error *check_directory(const char *option, const char *path)
{
	struct stat status;

	if (stat(path, &status) != 0)
		return error_system(errno, "%s %s", option, path);
	return S_ISDIR(status.st_mode) ? NULL : error_system(ENOTDIR, "%s %s", option, path);
}

struct error *search_prepare(struct search_settings *search, const struct invocation *invocation)
{
	search->paths.notifier = invocation->notifier;
	FOR_EACH(path, &search->paths.debug_directories)
		TRY(check_directory("--debug-dir", *path));
	FOR_EACH(path, &search->paths.source_directories)
		TRY(check_directory("--source", *path));
	return search->paths.root ? check_directory("--symfs", search->paths.root) : NULL;
}

static const struct option output_rows[] = {
	{ 'o', "output", "FILE", OPTION_STRING(struct output_settings, path),
	  .help = "Write there; - is standard output" },
	{ 0, "json", NULL, OPTION_FLAG(struct output_settings, json),
	  .help = "Write JSON Lines: one object a line" },
	{ 0, "color", "auto|always|never", OPTION_CHOICE(struct output_settings, color),
	  .help = "When text has colour; auto is on a terminal, unless NO_COLOR is set" },
};

const struct option_group output_options = OPTION_GROUP("Output", output_rows);

struct error *output_open(const struct output_settings *output, unsigned flags,
			  struct writer **writer)
{
	TRY(writer_open(output->path, flags, writer));
	(*writer)->color = terminal_wants_color((*writer)->descriptor, output->color);
	return NULL;
}

static const struct option text_rows[] = {
	{ 0, "absolute-time", NULL, OPTION_FLAG(struct text_sink_options, absolute_time),
	  .help = "Show the monotonic clock, not the time since the first event" },
	{ 0, "show-cpu", NULL, OPTION_FLAG(struct text_sink_options, show_cpu),
	  .help = "Show the CPU of each event" },
};

const struct option_group text_options = OPTION_GROUP("Output", text_rows);

static const struct option target_rows[] = {
	{ 'p', "pid", "PID[,PID]", OPTION_PIDS(struct target_settings, pids),
	  .help = "Trace these running processes, with all their threads" },
	{ 'a', "all", NULL, OPTION_FLAG(struct target_settings, all),
	  .help = "Trace every process" },
	{ 'f', "follow", NULL, OPTION_FLAG(struct target_settings, follow),
	  .help = "Trace their children too" },
	{ 0, "user", "USER", OPTION_STRING(struct target_settings, user),
	  .help = "Run the command as USER, as when dwarftap runs under sudo" },
};

const struct option_group target_options = OPTION_GROUP("Whom to trace", target_rows);

struct error *target_check(const struct target_settings *target,
			   const struct invocation *invocation)
{
	int given = (invocation->command_line != NULL) + (target->pids.count > 0) + target->all;

	if (given == 0)
		return error_hint(error_usage("nothing says whom to trace"),
				  "start a program with '-- COMMAND', name a running one with "
				  "'-p PID', or trace everyone with '-a'");
	if (given > 1)
		return error_usage("only one of '-- COMMAND', '-p PID' and '-a' may be given");
	if (target->user && !invocation->command_line)
		return error_usage("--user is only for a command that dwarftap starts");
	return NULL;
}

static const struct option probe_rows[] = {
	{ 0, "probes", "FILE", OPTION_STRINGS(struct probe_settings, files),
	  .help = "Read probes from FILE: one a line, with comments after #" },
};

const struct option_group probe_file_options = OPTION_GROUP("Probes", probe_rows);

struct error *probes_parse(const struct probe_settings *settings,
			   const struct invocation *invocation, struct probe_specs *probes)
{
	struct arena *arena = invocation->arena;

	FOR_EACH(text, &invocation->operands)
		TRY(spec_parse_probe(arena, *text,
				     ARENA_PUSH(arena, probes, (struct probe_spec){ 0 })));
	FOR_EACH(path, &settings->files)
		TRY(spec_parse_file(arena, *path, invocation->notifier, probes));
	return NULL;
}
