#include "live/kernel/this_machine.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

enum {
	COMMAND_LINE_LIMIT = 4 << 20
};

struct environment this_machine_describe(struct arena *arena)
{
	struct environment environment = {
		.recorder_version = "dwarftap " DWARFTAP_VERSION,
		.cpu_count = (uint32_t)sysconf(_SC_NPROCESSORS_CONF),
		.wall_clock_offset = clock_read(CLOCK_REALTIME) - clock_read(CLOCK_MONOTONIC),
	};
	AUTO_TEXT struct text words = { 0 };
	struct utsname names;

	if (uname(&names) == 0) {
		environment.host_name = arena_string(arena, names.nodename);
		environment.kernel_release = arena_string(arena, names.release);
		environment.machine = arena_string(arena, names.machine);
	}
	error_free(file_read("/proc/self/cmdline", COMMAND_LINE_LIMIT, &words));
	for (const char *word = text_string(&words); word < words.data + words.length;
	     word += strlen(word) + 1)
		ARENA_PUSH(arena, &environment.command_line, arena_string(arena, word));
	return environment;
}
