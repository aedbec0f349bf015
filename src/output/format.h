/* A format is a file that defines one of these, and a row in cli/formats.c. */
#pragma once

#include "base/writer.h"
#include "event/environment.h"
#include "event/sink.h"

struct profile;

/* A profile, and where it is from. */
struct report {
	const struct profile *profile;
	const char *title;
	const struct environment *environment;
};

struct output_format {
	const char *name; /* for messages */
	bool has_lines;	  /* it shows the files and lines of frames */
	bool is_binary;	  /* it would garble a terminal */
	bool names_only;  /* its profile is to be made with this option */

	/*
	 * For `convert`, one of these is set. The writer and the environment must outlive the sink,
	 * which reads the environment only when it is finished, and then finishes the writer too.
	 */
	struct sink *(*create_in_file)(struct writer *output,
				       const struct environment *environment);
	struct error *(*create_in_folder)(const char *directory,
					  const struct environment *environment,
					  struct sink **sink);

	/* For `report`, this is. */
	struct error *(*write_report)(const struct report *report, struct writer *output);
};
