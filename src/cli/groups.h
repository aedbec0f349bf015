/* The groups of options that several commands share, each with the settings that it fills. */
#pragma once

#include "base/terminal.h"
#include "base/writer.h"
#include "cli/command.h"
#include "module/module.h"
#include "output/text_sink.h"
#include "spec/spec.h"

/* --debug-dir, -s, --symfs and -k. */
struct search_settings {
	struct search_paths paths;
	const char *vmlinux;
};

extern const struct option_group search_options;

/* Checks that the folders exist, and gives the paths their notifier. */
MUST_CHECK struct error *search_prepare(struct search_settings *search,
					const struct invocation *invocation);

/* -o, --json and --color. */
struct output_settings {
	const char *path; /* NULL for standard output */
	bool json;
	enum color_choice color;
};

extern const struct option_group output_options;

/* --absolute-time and --show-cpu, in a struct text_sink_options. */
extern const struct option_group text_options;

/* `flags` are writer_open()'s. */
MUST_CHECK struct error *output_open(const struct output_settings *output, unsigned flags,
				     struct writer **writer);

/* -p, -a, -f and --user. */
struct target_settings {
	struct pids pids;
	bool all, follow;
	const char *user;
};

extern const struct option_group target_options;

/* An error unless exactly one of a command, -p and -a was given. */
MUST_CHECK struct error *target_check(const struct target_settings *target,
				      const struct invocation *invocation);

/* --probes. */
struct probe_settings {
	struct strings files;
};

extern const struct option_group probe_file_options;

/* Parses the operands, then the files, into the invocation's arena. */
MUST_CHECK struct error *probes_parse(const struct probe_settings *settings,
				      const struct invocation *invocation,
				      struct probe_specs *probes);
