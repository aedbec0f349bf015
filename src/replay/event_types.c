#include "replay/event_types.h"

#include "base/memory.h"

static const struct field raw_field = { "raw", &shape_bytes };

/* perf probe names the probe at a function's return after the one at its entry. */
static void classify_probe(struct event_types *types, struct schema *schema)
{
	static const char return_suffix[] = "__return";
	const char *first = schema->field_count ? schema->fields[0].name : "";
	const char *colon = strchr(schema->name, ':'), *name = colon ? colon + 1 : schema->name;

	if (strcmp(first, "__probe_ip") == 0) {
		schema->kind = SCHEMA_ENTRY;
		schema->function = name;
	} else if (strcmp(first, "__probe_func") == 0 && string_ends_with(name, return_suffix)) {
		schema->kind = SCHEMA_RETURN;
		schema->function =
			arena_substring(&types->arena, name, strlen(name) - strlen(return_suffix));
	}
}

static struct event_type *create_type(struct event_types *types, const struct recorded_event *event)
{
	const struct perf_attribute *attribute = &event->attribute;
	bool is_tracepoint = attribute->type == PERF_TYPE_TRACEPOINT;
	bool is_bpf_output = attribute->type == PERF_TYPE_SOFTWARE &&
			     attribute->config == PERF_COUNT_SW_BPF_OUTPUT;
	bool has_raw = attribute->sample_type & PERF_SAMPLE_RAW;
	struct event_type *type = ARENA_NEW(&types->arena, struct event_type);
	const struct tracepoint *tracepoint =
		is_tracepoint ? tracepoints_find(types->header->tracepoints, attribute->config)
			      : NULL;
	AUTO_FREE char *generic_name = perf_attribute_name(attribute);

	type->schema.kind = is_tracepoint || is_bpf_output ? SCHEMA_POINT : SCHEMA_SAMPLE;
	type->schema.name = event->name
				    ?: tracepoint ? tracepoint->name
						  : arena_string(&types->arena, generic_name);
	if (tracepoint && has_raw) {
		type->tracepoint = tracepoint;
		type->schema.fields = tracepoint->fields;
		type->schema.field_count = tracepoint->field_count;
		type->has_event_header = event_header_is_used(&type->schema);
		classify_probe(types, &type->schema);
	} else if (type->schema.kind == SCHEMA_POINT && has_raw) {
		type->has_raw_bytes = true;
		type->schema.fields = &raw_field;
		type->schema.field_count = 1;
	}
	if (is_tracepoint && !tracepoint)
		notice(types->notifier, NOTICE_WARNING,
		       "%s has no usable format for %s, whose fields are shown as bytes",
		       types->name, type->schema.name);
	return type;
}

const struct event_type *event_types_find(struct event_types *types,
					  const struct recorded_event *event)
{
	void **slot = table_slot_number(&types->by_index, event->index);

	if (!*slot)
		*slot = create_type(types, event);
	return *slot;
}

void event_types_free(struct event_types *types)
{
	table_free(&types->by_index);
	event_headers_free(&types->event_headers);
	arena_free(&types->arena);
}

void event_types_decode(struct event_types *types, const struct event_type *type,
			struct arena *arena, struct bytes raw, struct event *event)
{
	event->schema = &type->schema;
	if (type->tracepoint) {
		event->values = tracepoint_decode(type->tracepoint, arena, raw);
	} else if (type->has_raw_bytes) {
		struct value bytes = value_decode_array(arena, &shape_bytes, raw.data, raw.size);

		event->values = arena_copy(arena, &bytes, sizeof(bytes));
	}
	if (type->has_event_header)
		event_header_decode(&types->event_headers, arena, raw, event);
}
