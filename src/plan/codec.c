/* Numbers, lists, and the objects that a plan's parts share. */
#include "plan/codec.h"

#include "base/emit.h"

enum {
	DEPTH_LIMIT = 2 * EXPR_DEPTH_LIMIT
};

enum reference {
	REFERENCE_NONE,
	REFERENCE_NEW,
	REFERENCE_FIRST_KNOWN,
};

void codec_free(struct codec *codec)
{
	expr_builder_free(&codec->builder);
	for (size_t i = 0; i < SHARED_KIND_COUNT; i++) {
		table_free(&codec->numbers[i]);
		vector_free(&codec->objects[i]);
	}
}

bool codec_require(struct codec *codec, bool condition, const char *problem)
{
	if (!condition && !codec->out) {
		codec->problem = codec->problem ?: problem;
		cursor_fail(&codec->in);
	}
	return condition;
}

uint64_t code_number(struct codec *codec, uint64_t number, uint64_t maximum)
{
	if (codec->out) {
		emit_uleb128(codec->out, number);
		return number;
	}
	number = cursor_uleb128(&codec->in);
	codec_require(codec, !codec->in.failed, "it ends too soon");
	codec_require(codec, number <= maximum, "a number in it is out of range");
	return codec->problem ? 0 : number;
}

struct bytes code_bytes(struct codec *codec, struct bytes bytes)
{
	size_t size = code_number(codec, bytes.size, cursor_left(&codec->in));

	if (codec->out) {
		text_add_bytes(codec->out, bytes.data, size);
		return bytes;
	}
	bytes = cursor_bytes(&codec->in, size);
	codec_require(codec, !codec->in.failed, "it ends too soon");
	bytes.data = (const uint8_t *)arena_substring(
		codec->arena, bytes.size ? (const char *)bytes.data : "", bytes.size);
	return bytes;
}

bool codec_claim_memory(struct codec *codec, size_t size)
{
	if (!codec->out &&
	    codec_require(codec, size <= codec->memory_left, "it would take too much memory"))
		codec->memory_left -= size;
	return !codec->problem;
}

void *code_items(struct codec *codec, const void *items, size_t *count, size_t size)
{
	*count = code_number(codec, *count, codec->items_left);
	if (codec->out)
		return arena_copy(codec->arena, items, *count * size);
	if (!codec_claim_memory(codec, *count * size))
		*count = 0;
	codec->items_left -= *count;
	return ARENA_ARRAY(codec->arena, char, *count *size);
}

/* Codes the contents of an object, which are zeros while reading. Gives the one to use. */
typedef const void *contents_coder(struct codec *codec, void *copy);

static const void *write_shared(struct codec *codec, enum shared_kind kind, const void *object,
				size_t size, contents_coder *code_contents)
{
	struct table *numbers = &codec->numbers[kind];
	struct bytes key = { (const uint8_t *)&object, sizeof(object) };
	uintptr_t number;

	if (object && kind == SHARED_STRING)
		key = bytes_of(*(const char *const *)object);
	number = (uintptr_t)table_get(numbers, key.data, key.size);
	emit_uleb128(codec->out, object ? number ?: REFERENCE_NEW : REFERENCE_NONE);
	if (object && !number) {
		code_contents(codec, arena_copy(codec->arena, object, size));
		number = REFERENCE_FIRST_KNOWN + numbers->count;
		*table_slot(numbers, key.data, key.size) = (void *)number;
	}
	return object;
}

static const void *code_shared(struct codec *codec, enum shared_kind kind, const void *object,
			       size_t size, contents_coder *code_contents)
{
	uint64_t number;

	if (codec->out)
		return write_shared(codec, kind, object, size, code_contents);
	number = code_number(codec, 0, REFERENCE_NEW + codec->objects[kind].count);
	if (number != REFERENCE_NEW)
		return number ? codec->objects[kind].items[number - REFERENCE_FIRST_KNOWN] : NULL;
	if (!codec_require(codec, codec->depth < DEPTH_LIMIT, "it is nested too deeply") ||
	    !codec_claim_memory(codec, size))
		return NULL;
	codec->depth++;
	object = code_contents(codec, ARENA_ARRAY(codec->arena, char, size));
	codec->depth--;
	return codec->problem ? NULL : *VECTOR_PUSH(&codec->objects[kind], object);
}

static const void *required(struct codec *codec, const void *object)
{
	codec_require(codec, object, "a part of it is missing");
	return object;
}

static const void *string_contents(struct codec *codec, void *copy)
{
	const char *string = *(const char **)copy;

	return code_bytes(codec, bytes_of(string ?: "")).data;
}

const char *code_string(struct codec *codec, const char *string)
{
	const char *read = code_shared(codec, SHARED_STRING, string ? &string : NULL,
				       sizeof(string), string_contents);

	return codec->out ? string : read;
}

const char *code_name(struct codec *codec, const char *name)
{
	return required(codec, code_string(codec, name));
}

static void code_attributes(struct codec *codec, struct expr *node)
{
	enum expr_kind kind = node->kind;

	if (kind == EXPR_CONSTANT || kind == EXPR_ADDRESS || kind == EXPR_KERNEL_ADDRESS)
		CODE_WORD(codec, node->constant);
	if (kind == EXPR_KERNEL_ADDRESS)
		CODE_FLAG(codec, node->in_whole_kernel);
	if (kind == EXPR_KERNEL_ADDRESS)
		CODE_UP_TO(codec, node->binary, UINT32_MAX);
	if (kind == EXPR_LOOP || kind == EXPR_WITHIN || kind == EXPR_SAVED)
		CODE_WORD(codec, node->constant);
	if (kind == EXPR_VARIABLE || kind == EXPR_ASSIGN)
		CODE_UP_TO(codec, node->number, UINT32_MAX);
	if (kind == EXPR_REGISTER || kind == EXPR_VECTOR)
		CODE_UP_TO(codec, node->number, UINT16_MAX);
	if (kind == EXPR_CONTEXT)
		CODE_UP_TO(codec, node->context, CONTEXT_OFF_STACK);
	if (kind == EXPR_BINARY)
		CODE_UP_TO(codec, node->operation, EXPR_LESS_EQUAL_UNSIGNED);
	if (kind == EXPR_LOAD || kind == EXPR_MATCH || kind == EXPR_SAVED)
		CODE_UP_TO(codec, node->space, SPACE_RECORD);
	if (kind == EXPR_LOAD)
		codec_require(codec, CODE_UP_TO(codec, node->size, 8), "a load has no size");
	if (kind == EXPR_EXTEND) {
		CODE_UP_TO(codec, node->bits, 64);
		CODE_FLAG(codec, node->is_signed);
	}
	if (kind == EXPR_MATCH)
		CODE_FLAG(codec, node->is_glob);
	if (kind == EXPR_UNAVAILABLE || kind == EXPR_MATCH)
		CODE(codec, code_name, node->text);
}

/* A node that is read is made by the constructors, so it keeps to all that they promise. */
static const void *expr_contents(struct codec *codec, void *copy)
{
	static const uint8_t operand_counts[EXPR_NOW + 1] = {
		[EXPR_LOAD] = 1,  [EXPR_EXTEND] = 1,	  [EXPR_BINARY] = 2,	[EXPR_ENTRY] = 1,
		[EXPR_MATCH] = 1, [EXPR_CONDITIONAL] = 3, [EXPR_OTHERWISE] = 2, [EXPR_ASSIGN] = 1,
		[EXPR_LOOP] = 3,  [EXPR_SAVED] = 1,	  [EXPR_NOW] = 1,
	};
	struct expr *node = copy;

	CODE_UP_TO(codec, node->kind, EXPR_NOW);
	code_attributes(codec, node);
	for (size_t i = 0; i < operand_counts[node->kind]; i++)
		required(codec, CODE(codec, code_expr, node->operands[i]));
	if (node->kind == EXPR_MATCH || node->kind == EXPR_ASSIGN)
		CODE(codec, code_expr, node->operands[1]);
	if (codec->out || !codec_claim_memory(codec, 2 * sizeof(*node)))
		return NULL;
	return expr_like(&codec->builder, node, node->operands);
}

const struct expr *code_expr(struct codec *codec, const struct expr *expr)
{
	return code_shared(codec, SHARED_EXPR, expr, sizeof(*expr), expr_contents);
}

static const struct shape *code_shape(struct codec *codec, const struct shape *shape);

static void code_members(struct codec *codec, struct shape *shape)
{
	struct shape_member *members =
		code_items(codec, shape->members, &shape->count, sizeof(*members));

	for (size_t i = 0; i < shape->count; i++) {
		CODE(codec, code_name, members[i].name);
		CODE(codec, code_shape, members[i].shape);
		CODE_WORD(codec, members[i].bit_offset);
		CODE_UP_TO(codec, members[i].bit_size, UINT32_MAX);
	}
	shape->members = members;
}

static void code_enumerators(struct codec *codec, struct shape *shape)
{
	struct shape_enumerator *enumerators =
		code_items(codec, shape->enumerators, &shape->count, sizeof(*enumerators));

	for (size_t i = 0; i < shape->count; i++) {
		CODE(codec, code_name, enumerators[i].name);
		CODE_WORD(codec, enumerators[i].value);
	}
	shape->enumerators = enumerators;
}

static const void *shape_contents(struct codec *codec, void *copy)
{
	struct shape *shape = copy;

	CODE_UP_TO(codec, shape->kind, SHAPE_STACK);
	CODE(codec, code_string, shape->name);
	CODE_WORD(codec, shape->size);
	CODE_FLAG(codec, shape->is_signed);
	CODE_UP_TO(codec, shape->style, STYLE_LAST);
	CODE_UP_TO(codec, shape->float_format, FLOAT_X87);
	CODE_UP_TO(codec, shape->meaning, MEANING_LAST);
	if (shape->kind == SHAPE_ARRAY) {
		CODE_WORD(codec, shape->count);
		CODE(codec, code_shape, shape->element);
	} else if (shape->kind == SHAPE_STRUCT || shape->kind == SHAPE_VARIANT) {
		code_members(codec, shape);
	} else if (shape->kind == SHAPE_ENUM) {
		code_enumerators(codec, shape);
	}
	return shape;
}

static const struct shape *code_shape(struct codec *codec, const struct shape *shape)
{
	return required(codec,
			code_shared(codec, SHARED_SHAPE, shape, sizeof(*shape), shape_contents));
}

static const void *capture_contents(struct codec *codec, void *copy)
{
	struct capture *capture = copy;
	const struct capture **children;

	CODE_UP_TO(codec, capture->kind, CAPTURE_NOW);
	CODE(codec, code_shape, capture->shape);
	CODE(codec, code_expr, capture->value);
	CODE(codec, code_expr, capture->count);
	CODE_UP_TO(codec, capture->limit, INT32_MAX);
	CODE_UP_TO(codec, capture->space, SPACE_RECORD);
	children = code_items(codec, capture->children, &capture->child_count, sizeof(void *));
	for (size_t i = 0; i < capture->child_count; i++)
		required(codec, CODE(codec, code_capture, children[i]));
	capture->children = children;
	return capture;
}

const struct capture *code_capture(struct codec *codec, const struct capture *capture)
{
	return code_shared(codec, SHARED_CAPTURE, capture, sizeof(*capture), capture_contents);
}

static void code_source(struct codec *codec, struct schema_source *source)
{
	CODE(codec, code_string, source->file);
	CODE_UP_TO(codec, source->line, source->file ? UINT32_MAX : 0);
	CODE_FLAG(codec, source->has_other_lines);
	source->quoted =
		code_items(codec, source->quoted, &source->quoted_count, sizeof(*source->quoted));
	for (size_t i = 0; i < source->quoted_count; i++) {
		CODE_UP_TO(codec, source->quoted[i].number, UINT32_MAX);
		CODE(codec, code_name, source->quoted[i].text);
	}
}

static const void *schema_contents(struct codec *codec, void *copy)
{
	struct schema *schema = copy;
	struct field *fields;

	CODE_UP_TO(codec, schema->kind, SCHEMA_TIMEOUT);
	CODE(codec, code_name, schema->name);
	CODE(codec, code_string, schema->function);
	fields = code_items(codec, schema->fields, &schema->field_count, sizeof(*fields));
	for (size_t i = 0; i < schema->field_count; i++) {
		CODE(codec, code_name, fields[i].name);
		CODE(codec, code_shape, fields[i].shape);
	}
	schema->fields = fields;
	code_source(codec, &schema->source);
	return schema;
}

const struct schema *code_schema(struct codec *codec, const struct schema *schema)
{
	return code_shared(codec, SHARED_SCHEMA, schema, sizeof(*schema), schema_contents);
}

static double code_double(struct codec *codec, double number)
{
	union {
		double number;
		uint64_t bits;
	} both = { number };

	CODE_WORD(codec, both.bits);
	return both.number;
}

static const void *aggregation_contents(struct codec *codec, void *copy)
{
	struct aggregation *aggregation = copy;

	CODE_FLAG(codec, aggregation->has_keys);
	CODE_COUNT(codec, &aggregation->statistics);
	FOR_EACH(statistic, &aggregation->statistics) {
		CODE_UP_TO(codec, statistic->kind, STATISTIC_LAST);
		CODE(codec, code_name, statistic->name);
		if (statistic->kind != STATISTIC_LHIST)
			continue;
		CODE(codec, code_double, statistic->scale.min);
		CODE(codec, code_double, statistic->scale.max);
		CODE(codec, code_double, statistic->scale.step);
		codec_require(codec, linear_scale_is_valid(statistic->scale),
			      "a histogram has an impossible scale");
	}
	return aggregation;
}

const struct aggregation *code_aggregation(struct codec *codec,
					   const struct aggregation *aggregation)
{
	return code_shared(codec, SHARED_AGGREGATION, aggregation, sizeof(*aggregation),
			   aggregation_contents);
}
