/* A format for `convert` is a file that defines one of these, and a row in cli/convert.c. */
#pragma once

#include "base/writer.h"
#include "event/environment.h"
#include "event/sink.h"

struct output_format {
	const char *name; /* for messages */
	bool has_lines;	  /* it shows the files and lines of frames */
	bool is_binary;	  /* it would garble a terminal */

	/*
	 * One of these is set. The writer and the environment must outlive the sink, which reads
	 * the environment only when it is finished, and then finishes the writer too.
	 */
	struct sink *(*create_in_file)(struct writer *output,
				       const struct environment *environment);
	struct error *(*create_in_folder)(const char *directory,
					  const struct environment *environment,
					  struct sink **sink);
};

extern const struct output_format output_ctf, output_perfetto, output_pprof;
