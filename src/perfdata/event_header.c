#include "perfdata/event_header.h"

#include <arpa/inet.h>

#include "base/cursor.h"
#include "base/text.h"
#include "base/utf8.h"
#include "base/vector.h"

enum {
	FLAGS_OFFSET = 8,
	HEADER_END = 16,
	HEADER_FIELD_COUNT = 6,
	FLAG_LITTLE_ENDIAN = 2,
	FLAG_EXTENSIONS = 4,

	EXTENSION_METADATA = 1,
	EXTENSION_ACTIVITIES = 2,
	EXTENSION_HAS_NEXT = 0x8000,

	ENCODING_MASK = 0x1f,
	FIXED_ARRAY = 0x20,
	COUNTED_ARRAY = 0x40,
	HAS_MORE = 0x80, /* an encoding is followed by a format, or a format by a tag */

	UUID_SIZE = 16,
	DEPTH_LIMIT = 8,
	BYTE_ORDER_MARK = 0xfeff,
};

/* Where a field ends. Values come in 5 sizes and strings in 3, each twice the one before. */
enum encoding {
	ENCODING_STRUCT = 1,
	ENCODING_VALUE = 2,
	ENCODING_TERMINATED = 7,
	ENCODING_COUNTED = 10,
	ENCODING_BINARY = 13,
};

/* What its bytes mean. */
enum meaning {
	AS_DEFAULT,
	AS_UNSIGNED,
	AS_SIGNED,
	AS_HEX,
	AS_ERRNO,
	AS_PID,
	AS_TIME,
	AS_BOOL,
	AS_FLOAT,
	AS_BYTES,
	AS_LATIN1,
	AS_UNICODE,
	AS_MARKED_UNICODE,
	AS_XML,
	AS_JSON,
	AS_UUID,
	AS_PORT,
	AS_IPV4,
	AS_IPV6,
};

struct description {
	const char *name;
	unsigned encoding, meaning;
	unsigned unit;			  /* the size of a value, or of a string's character */
	uint16_t length;		  /* of an array; 0 if each event says */
	const struct shape *item, *array; /* the second is NULL for a single item */
	const struct description *members;
};

struct kind {
	struct schema schema;
	const char *name; /* NULL if the metadata is missing or unsound */
	VECTOR(struct description) fields;
};

struct extensions {
	struct bytes metadata, activities;
};

static const struct shape float_shape = { .kind = SHAPE_FLOAT, .size = 4, .is_signed = true };

bool event_header_is_used(const struct schema *schema)
{
	return schema->field_count == HEADER_FIELD_COUNT &&
	       strcmp(schema->fields[0].name, "eventheader_flags") == 0;
}

static bool is_text(unsigned meaning)
{
	return meaning >= AS_LATIN1 && meaning <= AS_JSON;
}

/* A meaning that does not suit the size counts as the default. */
static const struct shape *value_shape(struct arena *arena, struct description *field)
{
	unsigned size = field->unit, meaning = field->meaning;

	if ((is_text(meaning) && size <= 4) || (meaning == AS_UUID && size == UUID_SIZE) ||
	    ((meaning == AS_IPV4 || meaning == AS_IPV6) && (size == 4 || size == 16)))
		return &shape_string;
	if (meaning == AS_BYTES || size > sizeof(uint64_t))
		return &shape_bytes;
	if (meaning == AS_FLOAT && size >= 4)
		return size == 4 ? &float_shape : &shape_double;
	if (meaning == AS_BOOL)
		return ARENA_MAKE(arena, struct shape, .kind = SHAPE_BOOL, .size = size,
				  .is_signed = size == 4);
	return shape_integer(size,
			     meaning == AS_SIGNED || (meaning >= AS_ERRNO && meaning <= AS_TIME),
			     meaning == AS_HEX ? STYLE_HEX : STYLE_DECIMAL);
}

static const struct shape *sequence_shape(struct description *field)
{
	if (field->meaning == AS_DEFAULT && field->encoding != ENCODING_BINARY)
		field->meaning = AS_UNICODE;
	return is_text(field->meaning) ? &shape_string : &shape_bytes;
}

/* Attributes may follow a semicolon. */
static const char *read_name(struct arena *arena, struct cursor *in)
{
	const char *name = cursor_string(in);

	return arena_substring(arena, name, strcspn(name, ";"));
}

static struct description describe(struct arena *arena, struct cursor *in, unsigned depth);

/* A struct has its number of members in place of a meaning. The metadata's end may come sooner. */
static void describe_members(struct arena *arena, struct cursor *in, struct description *field,
			     unsigned depth)
{
	struct description *members = ARENA_ARRAY(arena, struct description, field->meaning);
	struct shape_member *shapes = ARENA_ARRAY(arena, struct shape_member, field->meaning);
	size_t count = 0;

	for (; depth < DEPTH_LIMIT && count < field->meaning && cursor_left(in); count++) {
		members[count] = describe(arena, in, depth + 1);
		shapes[count].name = members[count].name;
		shapes[count].shape = members[count].array ?: members[count].item;
	}
	if (!count)
		cursor_fail(in);
	field->members = members;
	field->item = ARENA_MAKE(arena, struct shape, .kind = SHAPE_STRUCT, .count = count,
				 .members = shapes);
}

static struct description describe(struct arena *arena, struct cursor *in, unsigned depth)
{
	struct description field = { .name = read_name(arena, in) };
	unsigned flags = cursor_u8(in), format = flags & HAS_MORE ? cursor_u8(in) : 0;

	field.encoding = flags & ENCODING_MASK;
	field.meaning = format & ~HAS_MORE;
	cursor_skip(in, format & HAS_MORE ? sizeof(uint16_t) : 0);
	field.length = flags & FIXED_ARRAY ? cursor_u16(in) : 0;
	if (!field.encoding || field.encoding > ENCODING_BINARY ||
	    (flags & FIXED_ARRAY && (!field.length || flags & COUNTED_ARRAY))) {
		cursor_fail(in);
	} else if (field.encoding == ENCODING_STRUCT) {
		describe_members(arena, in, &field, depth);
	} else if (field.encoding < ENCODING_TERMINATED) {
		field.unit = 1U << (field.encoding - ENCODING_VALUE);
		field.item = value_shape(arena, &field);
	} else {
		field.unit = 1U << (field.encoding - ENCODING_TERMINATED) % 3;
		field.item = sequence_shape(&field);
	}
	if (flags & (FIXED_ARRAY | COUNTED_ARRAY))
		field.array =
			ARENA_MAKE(arena, struct shape, .kind = SHAPE_ARRAY, .element = field.item);
	return field;
}

static struct kind *create_kind(struct arena *arena, const struct schema *tracepoint,
				struct cursor metadata, size_t activity_count)
{
	static const char *const activities[] = { "activity", "related_activity" };
	struct kind *kind = ARENA_MAKE(arena, struct kind, .schema = *tracepoint);
	VECTOR(struct field) fields = { 0 };

	kind->name = read_name(arena, &metadata);
	while (cursor_left(&metadata))
		ARENA_PUSH(arena, &kind->fields, describe(arena, &metadata, 0));
	if (metadata.failed) {
		kind->name = NULL;
		ARENA_PUSH(arena, &fields, (struct field){ "payload", &shape_bytes });
	} else {
		ARENA_PUSH(arena, &fields, (struct field){ "event_name", &shape_string });
		FOR_EACH(field, &kind->fields)
			ARENA_PUSH(arena, &fields,
				   (struct field){ field->name, field->array ?: field->item });
	}
	for (size_t i = 0; i < MIN(activity_count, ARRAY_LENGTH(activities)); i++)
		ARENA_PUSH(arena, &fields, (struct field){ activities[i], &shape_string });
	for (size_t i = 0; i < tracepoint->field_count; i++)
		ARENA_PUSH(arena, &fields, tracepoint->fields[i]);
	kind->schema.fields = fields.items;
	kind->schema.field_count = fields.count;
	return kind;
}

static const struct kind *find_kind(struct event_headers *headers, const struct schema *tracepoint,
				    struct cursor metadata, size_t activity_count)
{
	const uint64_t prefix[] = { (uintptr_t)tracepoint, metadata.big_endian, activity_count };
	AUTO_TEXT struct text key = { 0 };
	void **slot;

	text_add_bytes(&key, prefix, sizeof(prefix));
	text_add_bytes(&key, metadata.data, metadata.size);
	slot = table_slot(&headers->kinds, key.data, key.length);
	return *slot = *slot ?: create_kind(&headers->arena, tracepoint, metadata, activity_count);
}

/* Passes a byte order mark, which overrides both the order and the size of the characters. */
static unsigned follow_mark(struct cursor *in, unsigned unit)
{
	size_t utf8_size = strlen(UTF8_BYTE_ORDER_MARK);

	if (in->size >= utf8_size && memcmp(in->data, UTF8_BYTE_ORDER_MARK, utf8_size) == 0) {
		cursor_skip(in, utf8_size);
		return 1;
	}
	for (unsigned size = 4; size >= 2; size /= 2) {
		for (int order = 0; order < 2; order++) {
			struct cursor marked = *in;

			marked.big_endian = order;
			if (cursor_unsigned(&marked, size) != BYTE_ORDER_MARK)
				continue;
			*in = marked;
			return size;
		}
	}
	return unit;
}

static uint32_t read_character(struct cursor *in, unsigned unit)
{
	uint32_t first = (uint32_t)cursor_unsigned(in, unit), second;
	struct cursor after = *in;

	if (unit != 2 || first >> 10 != 0xd800 >> 10)
		return first;
	second = cursor_u16(&after);
	if (second >> 10 != 0xdc00 >> 10)
		return first;
	*in = after;
	return 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff));
}

static void add_characters(struct text *text, struct cursor in, const struct description *field)
{
	unsigned unit =
		field->meaning >= AS_MARKED_UNICODE ? follow_mark(&in, field->unit) : field->unit;

	if (unit == 1 && field->meaning != AS_LATIN1)
		text_add_bytes(text, in.data + in.offset, cursor_left(&in));
	else
		while (cursor_left(&in) >= unit)
			utf8_add(text, read_character(&in, unit));
}

static struct value string_value(struct arena *arena, struct cursor in,
				 const struct description *field)
{
	AUTO_TEXT struct text text = { 0 };
	char address[INET6_ADDRSTRLEN];

	if (is_text(field->meaning))
		add_characters(&text, in, field);
	else if (field->meaning == AS_UUID)
		for (size_t i = 0; i < UUID_SIZE; i++)
			text_format(&text, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
				    in.data[i]);
	else
		text_add(&text, inet_ntop(in.size == 4 ? AF_INET : AF_INET6, in.data, address,
					  sizeof(address)));
	return (struct value){ .shape = &shape_string, .string = text_move_to_arena(&text, arena) };
}

/* The bytes of one value or string, without a count or a terminator. */
static struct cursor take_bytes(struct cursor *in, const struct description *field)
{
	struct cursor start = *in;
	size_t size = 0;

	if (field->encoding < ENCODING_TERMINATED)
		return cursor_slice(in, field->unit);
	if (field->encoding >= ENCODING_COUNTED)
		return cursor_slice(in, (size_t)cursor_u16(in) * field->unit);
	while (cursor_unsigned(in, field->unit))
		size += field->unit;
	return cursor_slice(&start, size);
}

static struct value read_field(struct arena *arena, struct cursor *in,
			       const struct description *field);

static struct value read_item(struct arena *arena, struct cursor *in,
			      const struct description *field)
{
	const struct shape *shape = field->item;
	struct cursor bytes;

	if (shape->kind == SHAPE_STRUCT) {
		struct value *members = ARENA_ARRAY(arena, struct value, shape->count);

		for (size_t i = 0; i < shape->count && !in->failed; i++)
			members[i] = read_field(arena, in, &field->members[i]);
		return (struct value){ .shape = shape, .items = members, .count = shape->count };
	}
	bytes = take_bytes(in, field);
	if (in->failed)
		return (struct value){ 0 };
	if (shape->kind == SHAPE_STRING)
		return string_value(arena, bytes, field);
	if (shape->kind == SHAPE_ARRAY)
		return value_decode_array(arena, shape, bytes.data, bytes.size);
	bytes.big_endian |= field->meaning == AS_PORT && field->unit == 2;
	return value_of_word(shape, cursor_unsigned(&bytes, field->unit));
}

/* The result means nothing once `in` has failed. */
static struct value read_field(struct arena *arena, struct cursor *in,
			       const struct description *field)
{
	VECTOR(struct value) items = { 0 };

	if (!field->array)
		return read_item(arena, in, field);
	for (size_t left = field->length ?: cursor_u16(in); left && !in->failed; left--)
		ARENA_PUSH(arena, &items, read_item(arena, in, field));
	return (struct value){ .shape = field->array, .items = items.items, .count = items.count };
}

/* Leaves `in` at the payload, in the byte order that the header names. */
static struct extensions read_extensions(struct cursor *in)
{
	struct extensions found = { 0 };
	unsigned flags;

	cursor_seek(in, FLAGS_OFFSET);
	flags = cursor_u8(in);
	in->big_endian = !(flags & FLAG_LITTLE_ENDIAN);
	cursor_seek(in, HEADER_END);
	for (bool has_next = flags & FLAG_EXTENSIONS; has_next;) {
		unsigned size = cursor_u16(in), type = cursor_u16(in);
		struct bytes contents = cursor_bytes(in, size);

		has_next = type & EXTENSION_HAS_NEXT;
		if ((type & ~EXTENSION_HAS_NEXT) == EXTENSION_METADATA)
			found.metadata = contents;
		else if ((type & ~EXTENSION_HAS_NEXT) == EXTENSION_ACTIVITIES)
			found.activities = contents;
	}
	return found;
}

static struct value *read_payload(struct arena *arena, struct cursor *in, const struct kind *kind,
				  struct value *next)
{
	*next++ = (struct value){ .shape = &shape_string, .string = bytes_of(kind->name) };
	FOR_EACH(field, &kind->fields) {
		struct value value = read_field(arena, in, field);

		*next++ = in->failed ? value_unavailable(field->array ?: field->item,
							 "the record is too short")
				     : value;
	}
	return next;
}

void event_header_decode(struct event_headers *headers, struct arena *arena, struct bytes raw,
			 struct event *event)
{
	static const struct description uuid = { .meaning = AS_UUID };
	struct cursor in = cursor_over(raw, false);
	struct extensions extensions = read_extensions(&in);
	struct cursor activities = cursor_over(extensions.activities, false);
	size_t activity_count = MIN(activities.size / UUID_SIZE, 2);
	const struct kind *kind =
		find_kind(headers, event->schema, cursor_over(extensions.metadata, in.big_endian),
			  activity_count);
	struct value *values = ARENA_ARRAY(arena, struct value, kind->schema.field_count);
	struct value *next = values;
	struct bytes rest = bytes_from(raw, MIN(raw.size, HEADER_END));

	if (kind->name)
		next = read_payload(arena, &in, kind, next);
	else
		*next++ = value_decode_array(arena, &shape_bytes, rest.data, rest.size);
	for (size_t i = 0; i < activity_count; i++)
		*next++ = string_value(arena, cursor_slice(&activities, UUID_SIZE), &uuid);
	memcpy(next, event->values, HEADER_FIELD_COUNT * sizeof(*next));
	event->schema = &kind->schema;
	event->values = values;
}

void event_headers_free(struct event_headers *headers)
{
	table_free(&headers->kinds);
	arena_free(&headers->arena);
}
