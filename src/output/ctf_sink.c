/* Events as a trace in the Common Trace Format, version 1.8. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/destination.h"
#include "base/emit.h"
#include "base/memory.h"
#include "base/units.h"
#include "base/writer.h"
#include "output/ctf_layout.h"
#include "output/format.h"

#define CTF_MAGIC UINT32_C(0xc1fc1fc1)
#define STREAM_PREFIX "stream_"

enum {
	PACKET_SIZE = 256 * 1024, /* a packet ends with the event that takes it past this */
	/* Where the members of a packet's context are, after the magic number. */
	PACKET_CONTENT_SIZE = 4,
	PACKET_TOTAL_SIZE = 12,
	PACKET_END_TIME = 28,
	STREAM_LIMIT = 256,
	OUTPUT_FLAGS = WRITER_PRIVATE | WRITER_ATOMIC,
};

/*
 * Time must not run backwards in a stream. Events come in order, so one stream serves any number of
 * CPUs; another is opened only for an event that its recorder wrote too late to be sorted.
 */
struct stream {
	struct writer *file; /* its buffer holds the open packet */
	uint64_t time;
};

struct ctf_sink {
	struct sink sink;
	char *directory;
	bool is_directory_new;
	const struct environment *environment;
	VECTOR(struct stream) streams;
	struct ctf_layouts layouts;
	struct table class_ids; /* by layout; each plus one */
	struct text classes;
};

static const char type_declarations[] =
	"/* CTF 1.8 */\n\n"
	"typealias integer { size = 8; align = 8; signed = false; } := uint8_t;\n"
	"typealias integer { size = 32; align = 8; signed = false; } := uint32_t;\n"
	"typealias integer { size = 32; align = 8; signed = true; } := int32_t;\n"
	"typealias integer { size = 64; align = 8; signed = false; } := uint64_t;\n"
	"typealias integer { size = 64; align = 8; signed = false; base = 16; } := address_t;\n\n"
	"trace {\n\tmajor = 1;\n\tminor = 8;\n\tbyte_order = le;\n"
	"\tpacket.header := struct { uint32_t magic; };\n};\n\n";

static const char stream_declaration[] =
	"typealias integer { size = 64; align = 8; map = clock.perf_clock.value; } := "
	"instant_t;\n\n"
	"stream {\n"
	"\tpacket.context := struct { uint64_t content_size; uint64_t packet_size; "
	"instant_t timestamp_begin; instant_t timestamp_end; };\n"
	"\tevent.header := struct { uint32_t id; instant_t timestamp; };\n"
	"\tevent.context := struct { int32_t cpu_id; int32_t pid; int32_t tid; string comm; "
	"address_t ip; uint64_t period; };\n};\n";

static struct ctf_sink *from_sink(struct sink *sink)
{
	return CONTAINER_OF(sink, struct ctf_sink, sink);
}

static char *stream_path(const struct ctf_sink *sink, size_t index)
{
	return string_format("%s/" STREAM_PREFIX "%zu", sink->directory, index);
}

static struct error *find_stream(struct ctf_sink *sink, uint64_t time, struct stream **result)
{
	AUTO_FREE char *path = NULL;
	struct writer *file;

	FOR_EACH(stream, &sink->streams) {
		*result = stream;
		if (stream->time <= time)
			return NULL;
	}
	if (sink->streams.count == STREAM_LIMIT)
		return error_failure("too many events are out of time order");
	path = stream_path(sink, sink->streams.count);
	TRY(writer_open(path, OUTPUT_FLAGS, &file));
	*result = VECTOR_PUSH(&sink->streams, (struct stream){ file, time });
	return NULL;
}

static void begin_packet(struct text *packet, uint64_t time)
{
	emit_u32(packet, CTF_MAGIC);
	emit_u64(packet, 0);
	emit_u64(packet, 0);
	emit_u64(packet, time);
	emit_u64(packet, 0);
}

static struct error *end_packet(struct stream *stream)
{
	struct text *packet = &stream->file->buffer;

	if (!packet->length)
		return NULL;
	emit_over(packet, PACKET_CONTENT_SIZE, 8 * packet->length, 8);
	emit_over(packet, PACKET_TOTAL_SIZE, 8 * packet->length, 8);
	emit_over(packet, PACKET_END_TIME, stream->time, 8);
	return writer_flush(stream->file);
}

static uint32_t class_of(struct ctf_sink *sink, const struct event *event,
			 const struct ctf_layout *layout)
{
	void **slot = table_slot_number(&sink->class_ids, (uintptr_t)layout);
	size_t count = sink->class_ids.count;

	if (!*slot) {
		*slot = (void *)count;
		text_format(&sink->classes, "\nevent {\n\tid = %zu;\n\tname = ", count - 1);
		ctf_add_literal(&sink->classes, event->schema->name);
		text_add(&sink->classes, ";\n\tfields := ");
		ctf_layout_declare(&sink->classes, layout);
		text_add(&sink->classes, ";\n};\n");
	}
	return (uintptr_t)*slot - 1;
}

static struct error *write_event(struct sink *self, const struct event *event)
{
	struct ctf_sink *sink = from_sink(self);
	const struct ctf_layout *layout = ctf_layout_of(&sink->layouts, event);
	struct stream *stream = NULL;
	struct text *out;

	TRY(find_stream(sink, event->time, &stream));
	stream->time = event->time;
	out = &stream->file->buffer;
	if (!out->length)
		begin_packet(out, event->time);
	emit_u32(out, class_of(sink, event, layout));
	emit_u64(out, event->time);
	emit_u32(out, event->cpu);
	emit_u32(out, event->pid);
	emit_u32(out, event->tid);
	ctf_write_string(out, bytes_of(event->comm));
	emit_u64(out, event->address);
	emit_u64(out, event->period);
	ctf_layout_write(&sink->layouts, out, layout, event);
	return out->length >= PACKET_SIZE ? end_packet(stream) : NULL;
}

static void declare_environment(struct text *metadata, const struct environment *environment)
{
	AUTO_TEXT struct text command = { 0 };

	text_add_joined(&command, &environment->command_line, " ");

	const struct {
		const char *key, *value;
	} entries[] = {
		{ "hostname", environment->host_name },
		{ "sysname", "Linux" },
		{ "release", environment->kernel_release },
		{ "machine", environment->machine },
		{ "cpu", environment->cpu_description },
		{ "tracer_name", "dwarftap" },
		{ "recorder_version", environment->recorder_version },
		{ "command", command.length ? text_string(&command) : NULL },
	};

	text_add(metadata, "env {\n");
	for (size_t i = 0; i < ARRAY_LENGTH(entries); i++) {
		if (!entries[i].value)
			continue;
		text_format(metadata, "\t%s = ", entries[i].key);
		ctf_add_literal(metadata, entries[i].value);
		text_add(metadata, ";\n");
	}
	if (environment->cpu_count)
		text_format(metadata, "\tcpu_count = %" PRIu32 ";\n", environment->cpu_count);
	text_format(metadata,
		    "};\n\nclock {\n\tname = perf_clock;\n\tfreq = 1000000000;\n"
		    "\toffset_s = %" PRIu64 ";\n\toffset = %" PRIu64 ";\n};\n\n",
		    environment->wall_clock_offset / NANOSECONDS_PER_SECOND,
		    environment->wall_clock_offset % NANOSECONDS_PER_SECOND);
}

static void remove_stale_streams(const struct ctf_sink *sink)
{
	for (size_t i = sink->streams.count;; i++) {
		AUTO_FREE char *path = stream_path(sink, i);

		if (!destination_remove(path, 0))
			return;
	}
}

/* Every byte is written before any file is put in place. */
static struct error *finish(struct sink *self)
{
	struct ctf_sink *sink = from_sink(self);
	AUTO_FREE char *path = string_format("%s/metadata", sink->directory);
	AUTO_WRITER struct writer *metadata = NULL;

	FOR_EACH(stream, &sink->streams)
		TRY(end_packet(stream));
	TRY(writer_open(path, OUTPUT_FLAGS, &metadata));
	text_add(&metadata->buffer, type_declarations);
	declare_environment(&metadata->buffer, sink->environment);
	text_add(&metadata->buffer, stream_declaration);
	text_add_bytes(&metadata->buffer, sink->classes.data, sink->classes.length);
	TRY(writer_flush(metadata));

	FOR_EACH(stream, &sink->streams)
		TRY(writer_finish(stream->file));
	remove_stale_streams(sink);
	return writer_finish(metadata);
}

static void destroy(struct sink *self)
{
	struct ctf_sink *sink = from_sink(self);

	FOR_EACH(stream, &sink->streams)
		writer_destroy(&stream->file);
	/* This succeeds only if nothing was put in place. */
	if (sink->is_directory_new)
		destination_remove(sink->directory, AT_REMOVEDIR);
	vector_free(&sink->streams);
	ctf_layouts_free(&sink->layouts);
	table_free(&sink->class_ids);
	text_free(&sink->classes);
	free(sink->directory);
	free(sink);
}

/* A reader takes every file in the folder for a stream, unless its name begins with a dot. */
static struct error *check_contents(const char *directory)
{
	DIR *folder = opendir(directory);
	struct error *error = NULL;

	if (!folder)
		return error_system(errno, "cannot open %s", directory);
	for (struct dirent *entry; !error && (entry = readdir(folder));)
		if (fnmatch("@(.*|metadata|" STREAM_PREFIX "+([0-9]))", entry->d_name,
			    FNM_EXTMATCH))
			error = error_hint(
				error_failure("%s already holds %s", directory, entry->d_name),
				"a trace needs a folder of its own");
	closedir(folder);
	return error;
}

/*
 * The folder must be new, empty or an earlier trace of ours. Nothing appears in it, or is replaced,
 * until the sink is finished.
 */
static struct error *create(const char *directory, const struct environment *environment,
			    struct sink **result)
{
	bool is_new = access(directory, F_OK) != 0;
	struct ctf_sink *sink;

	TRY(destination_make_directory(directory, 0700));
	TRY(check_contents(directory));
	sink = NEW(struct ctf_sink);
	sink->sink = (struct sink){ .event = write_event, .finish = finish, .destroy = destroy };
	sink->directory = string_duplicate(directory);
	sink->is_directory_new = is_new;
	sink->environment = environment;
	*result = &sink->sink;
	return NULL;
}

const struct output_format output_ctf = { .name = "CTF", .create_in_folder = create };
