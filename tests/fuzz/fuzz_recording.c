/* A perf.data file, or a bundle with one, read all the way to JSON. */
#include "fuzz.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"
#include "output/json_sink.h"
#include "replay/replay.h"
#include "stack/bundle.h"

static struct error *replay_to_nowhere(struct replay *replay, const struct bundle *bundle)
{
	static const struct search_paths no_files = { .root = "/nonexistent" };
	AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
	AUTO_WRITER struct writer *output = writer_from_descriptor(nowhere, "nowhere");
	struct sink *sink = json_sink_create(output, NULL);
	struct replay_options options = {
		.tracker = tracker_create(
			&(struct tracker_options){ .search = &no_files, .bundle = bundle }),
		.describe = true,
	};
	struct error *error = replay_run(replay, &options, sink);

	sink_destroy(&sink);
	tracker_destroy(options.tracker);
	return error;
}

static struct error *read_file(int file, size_t size)
{
	CLEANUP(bundle_close) struct bundle *bundle = NULL;
	CLEANUP(replay_close) struct replay *replay = NULL;

	TRY(bundle_open("input", file, &bundle));
	TRY(replay_open_part("input", file, bundle ? bundle->recording : (struct range){ 0, size },
			     NULL, &replay));
	return replay_to_nowhere(replay, bundle);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int file = memfd_create("input", MFD_CLOEXEC);

	descriptor_write(file, data, size);
	error_free(read_file(file, size));
	return 0;
}
