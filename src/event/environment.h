/* Where and how a recording was made. */
#pragma once

#include "base/vector.h"

/* A string is NULL, and a number 0, where the recording does not say. */
struct environment {
	const char *host_name, *kernel_release, *recorder_version, *cpu_description;
	const char *machine; /* as uname prints it */
	struct strings command_line;
	uint32_t cpu_count;
	/* Add this to an event's time to get nanoseconds since 1970. */
	uint64_t wall_clock_offset;
};
