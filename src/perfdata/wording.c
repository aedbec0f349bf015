#include "perfdata/wording.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/trial.h"
#include "base/vector.h"

enum {
	PARSING_SECONDS = 1, /* of CPU time */
	DEPTH_LIMIT = 256,
	CONSTANT_LIMIT = 1024, /* of a length or an index */
	/* Zeros follow the record, as far as an offset and a checked length can reach. */
	BUFFER_SIZE = 1024 * 1024,
};

struct wording {
	struct tep_event *event;
	VECTOR(struct tep_format_field *) lengths; /* the fields that say how much to print */
	struct kernel_namer *namer;
	uint8_t *buffer;
	struct trace_seq text;
};

struct format_source {
	const struct traced_kernel *kernel;
	const char *system, *text;
};

static struct parsed_format parse(const struct format_source *source)
{
	const struct traced_kernel *kernel = source->kernel;
	struct parsed_format format = { .parser = tep_alloc() };

	if (!format.parser)
		return format;
	tep_set_loglevel(TEP_LOG_NONE);
	tep_set_file_bigendian(format.parser,
			       kernel->big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
	tep_set_long_size(format.parser, (int)kernel->long_size);
	/* A wording that it cannot follow still leaves an event with fields, marked as failed. */
	tep_parse_format(format.parser, &format.event, source->text, strlen(source->text),
			 source->system);
	format.event = tep_get_first_event(format.parser);
	return format;
}

static bool can_be_parsed(void *source)
{
	struct parsed_format format = parse(source);

	tep_free(format.parser);
	return format.event;
}

struct parsed_format format_parse(const struct traced_kernel *kernel, const char *system,
				  const char *text)
{
	struct format_source source = { kernel, system, text };

	/* The parser crashes or spins on some malformed formats. */
	if (trial_run(can_be_parsed, &source, PARSING_SECONDS) != TRIAL_PASSED)
		return (struct parsed_format){ 0 };
	return parse(&source);
}

static bool is_constant_within(const struct tep_print_arg *argument, uint64_t low, uint64_t high)
{
	uint64_t value;

	if (!argument || argument->type != TEP_PRINT_ATOM)
		return false;
	value = strtoull(argument->atom.atom, NULL, 0);
	return value >= low && value <= high;
}

static bool is_safe_length(struct wording *wording, const struct tep_print_arg *length)
{
	struct tep_format_field *field;

	while (length && length->type == TEP_PRINT_OP && strcmp(length->op.op, "/") == 0 &&
	       is_constant_within(length->op.right, 1, UINT64_MAX))
		length = length->op.left;
	if (!length || length->type != TEP_PRINT_FIELD)
		return is_constant_within(length, 0, CONSTANT_LIMIT) ||
		       (length && length->type == TEP_PRINT_DYNAMIC_ARRAY_LEN);
	field = tep_find_any_field(wording->event, length->field.name);
	if (field)
		VECTOR_PUSH(&wording->lengths, field);
	return field;
}

static bool is_safe_operation(const struct tep_print_arg_op *operation)
{
	if (strcmp(operation->op, "/") == 0 || strcmp(operation->op, "%") == 0)
		return is_constant_within(operation->right, 1, UINT64_MAX);
	return strcmp(operation->op, "[") != 0 ||
	       is_constant_within(operation->right, 0, CONSTANT_LIMIT);
}

static bool is_safe(struct wording *wording, const struct tep_print_arg *argument, unsigned depth)
{
	if (!argument || depth++ > DEPTH_LIMIT)
		return false;
	switch (argument->type) {
	case TEP_PRINT_FIELD:
		return tep_find_any_field(wording->event, argument->field.name);
	case TEP_PRINT_STRING:
	case TEP_PRINT_BSTRING:
		return tep_find_any_field(wording->event, argument->string.string);
	case TEP_PRINT_BITMASK:
	case TEP_PRINT_CPUMASK:
		return tep_find_any_field(wording->event, argument->bitmask.bitmask);
	case TEP_PRINT_FLAGS:
		return is_safe(wording, argument->flags.field, depth);
	case TEP_PRINT_SYMBOL:
		return is_safe(wording, argument->symbol.field, depth);
	case TEP_PRINT_TYPE:
		return is_safe(wording, argument->typecast.item, depth);
	case TEP_PRINT_HEX:
	case TEP_PRINT_HEX_STR:
		return is_safe(wording, argument->hex.field, depth) &&
		       is_safe_length(wording, argument->hex.size);
	case TEP_PRINT_INT_ARRAY:
		return is_safe(wording, argument->int_array.field, depth) &&
		       is_safe_length(wording, argument->int_array.count) &&
		       is_constant_within(argument->int_array.el_size, 1, 8);
	case TEP_PRINT_OP:
		return is_safe_operation(&argument->op) &&
		       is_safe(wording, argument->op.left, depth) &&
		       is_safe(wording, argument->op.right, depth);
	default:
		return argument->type != TEP_PRINT_FUNC;
	}
}

/* A width is an allocation's size, so it must be small. */
static bool has_safe_widths(const char *format)
{
	for (const char *at = format; (at = strchr(at, '%'));) {
		size_t length = strspn(++at, "#+- .0123456789");

		if (length > 6)
			return false;
		at += length + (at[length] == '%');
	}
	return true;
}

static bool can_be_followed(struct wording *wording)
{
	const struct tep_event *event = wording->event;

	if (event->flags & (TEP_EVENT_FL_FAILED | TEP_EVENT_FL_ISBPRINT) ||
	    !event->print_fmt.format || !has_safe_widths(event->print_fmt.format))
		return false;
	for (const struct tep_print_arg *next = event->print_fmt.args; next; next = next->next)
		if (!is_safe(wording, next, 0))
			return false;
	return true;
}

static char *name_function(void *closure, unsigned long long *address, UNUSED char **module)
{
	struct kernel_namer *namer = ((struct wording *)closure)->namer;
	uint64_t start = *address;
	const char *name = namer->name(namer, &start);

	*address = start;
	return (char *)name;
}

struct wording *wording_create(struct tep_event *event, const struct traced_kernel *kernel)
{
	struct wording *wording = NEW(struct wording);

	wording->event = event;
	trace_seq_init(&wording->text);
	if (!can_be_followed(wording)) {
		wording_destroy(wording);
		return NULL;
	}
	tep_set_function_resolver(event->tep, name_function, wording);
	wording->buffer = memory_allocate(BUFFER_SIZE, 1);
	if (kernel->strings && strstr(event->print_fmt.format, "%s"))
		tep_parse_printk_formats(event->tep, kernel->strings);
	return wording;
}

void wording_destroy(struct wording *wording)
{
	if (!wording)
		return;
	trace_seq_destroy(&wording->text);
	vector_free(&wording->lengths);
	free(wording->buffer);
	free(wording);
}

static bool has_sound_lengths(const struct wording *wording, size_t size)
{
	FOR_EACH(field, &wording->lengths) {
		unsigned long long length;

		if (tep_read_number_field(*field, wording->buffer, &length) || length > size)
			return false;
	}
	return true;
}

const char *wording_apply(struct wording *wording, struct bytes raw, struct kernel_namer *namer)
{
	struct tep_record record = { .data = wording->buffer, .size = (int)raw.size };
	bool is_sound;

	wording->namer = namer;
	memcpy(wording->buffer, raw.data, raw.size);
	is_sound = has_sound_lengths(wording, raw.size) &&
		   tep_data_type(wording->event->tep, &record) == wording->event->id;
	if (is_sound) {
		trace_seq_reset(&wording->text);
		tep_print_event(wording->event->tep, &wording->text, &record, "%s", TEP_PRINT_INFO);
		trace_seq_terminate(&wording->text);
	}
	memset(wording->buffer, 0, raw.size);
	return is_sound ? wording->text.buffer : NULL;
}
