#include "live/events/tally.h"

static const struct probe_spec *spec_of(const struct tally *tally)
{
	return tally->plan->probe->spec;
}

struct tally *tally_create(struct arena *arena, const struct plan *plan, const struct value *key)
{
	const struct probe_spec *spec = plan->probe->spec;
	struct value *copy = ARENA_ARRAY(arena, struct value, plan->keys.count);
	struct tally *tally = ARENA_MAKE(arena, struct tally, .plan = plan, .key = copy);

	for (size_t i = 0; i < plan->keys.count; i++)
		copy[i] = value_copy(arena, &key[i]);
	tally->results = ARENA_ARRAY(arena, struct tally_result, spec->actions.count);
	for (size_t i = 0; i < spec->actions.count; i++)
		if (spec->actions.items[i].kind == ACTION_HIST)
			tally->results[i].buckets = ARENA_ARRAY(arena, uint64_t, HISTOGRAM_BUCKETS);
	return tally;
}

static __int128 widen(uint64_t bits, bool is_signed)
{
	return is_signed ? (__int128)(int64_t)bits : (__int128)bits;
}

/* Takes in the sum or the extreme of some more hits. */
static void add_number(struct tally *tally, size_t action, __int128 number)
{
	enum action_kind kind = spec_of(tally)->actions.items[action].kind;
	__int128 *result = &tally->results[action].number;

	if (kind != ACTION_MIN && kind != ACTION_MAX)
		*result += number;
	else if (!tally->count || (kind == ACTION_MIN ? number < *result : number > *result))
		*result = number;
}

static size_t bucket_of(__int128 number)
{
	uint64_t magnitude = (uint64_t)(number < 0 ? -number : number);
	size_t length = magnitude ? 64 - (size_t)__builtin_clzll(magnitude) : 0;

	return number < 0 ? HISTOGRAM_NEGATIVE + length : length;
}

void tally_add_hit(struct tally *tally, const struct value *operands)
{
	for (size_t i = 0; i < spec_of(tally)->actions.count; i++) {
		__int128 number = widen(operands[i].low, operands[i].shape->is_signed);

		if (tally->results[i].buckets)
			tally->results[i].buckets[bucket_of(number)]++;
		else
			add_number(tally, i, number);
	}
	tally->count++;
}

void tally_add_row(struct tally *tally, const struct plan *plan, const uint8_t *row)
{
	const struct probe_spec *spec = spec_of(tally);

	for (size_t i = 0; i < spec->actions.count; i++) {
		const uint64_t *words = (const void *)(row + layout_action_offset(spec, i));
		bool is_signed = plan->operands.items[i]->shape->is_signed;
		enum action_kind kind = spec->actions.items[i].kind;

		if (kind == ACTION_SUM || kind == ACTION_AVG)
			add_number(tally, i,
				   widen(words[1], is_signed) * ((__int128)1 << 32) + words[0]);
		if (kind == ACTION_MIN || kind == ACTION_MAX)
			add_number(tally, i,
				   widen(words[0] ^ extreme_mask(kind == ACTION_MIN, is_signed),
					 is_signed));
		for (size_t bucket = 0; kind == ACTION_HIST && bucket < HISTOGRAM_BUCKETS; bucket++)
			tally->results[i].buckets[bucket] += words[bucket];
	}
	tally->count += *(const uint64_t *)row;
}

static struct value integer_value(struct arena *arena, __int128 number, enum shape_style style)
{
	const struct shape *shape = shape_integer(8, number < 0, style);

	if (number < INT64_MIN || number > UINT64_MAX)
		shape = ARENA_MAKE(arena, struct shape, .kind = SHAPE_INTEGER, .size = 16,
				   .is_signed = true);
	return (struct value){ .shape = shape,
			       .low = (uint64_t)number,
			       .high = (uint64_t)(number >> 64) };
}

static struct value mean_value(struct arena *arena, double mean, enum shape_style style)
{
	struct shape *shape = arena_copy(arena, &shape_double, sizeof(*shape));

	shape->style = style;
	return value_decode(arena, shape, (const uint8_t *)&mean);
}

static void report_buckets(struct arena *arena, const uint64_t *counts, struct statistic *statistic)
{
	VECTOR(struct histogram_bucket) buckets = { 0 };

	for (int length = -HISTOGRAM_NEGATIVE; length <= HISTOGRAM_NEGATIVE; length++) {
		uint64_t count = counts[length < 0 ? HISTOGRAM_NEGATIVE - length : length];
		__int128 beyond = (__int128)1 << abs(length), least = beyond / 2, most = beyond - 1;

		if (count)
			ARENA_PUSH(arena, &buckets,
				   length < 0 ? (struct histogram_bucket){ -most, -least, count }
					      : (struct histogram_bucket){ least, most, count });
	}
	statistic->is_histogram = true;
	statistic->buckets = buckets.items;
	statistic->bucket_count = buckets.count;
}

static struct statistic report_action(struct arena *arena, const struct tally *tally, size_t index)
{
	const struct action_spec *action = &spec_of(tally)->actions.items[index];
	const struct tally_result *result = &tally->results[index];
	enum shape_style style = tally->plan->operands.items[index]->shape->style;
	struct statistic statistic = { .name = action->key };

	style = style == STYLE_CHARACTER ? STYLE_DECIMAL : style;
	statistic.value = integer_value(
		arena, action->kind == ACTION_COUNT ? tally->count : result->number, style);
	if (action->kind == ACTION_HIST) {
		report_buckets(arena, result->buckets, &statistic);
	} else if (!tally->count && action->kind != ACTION_COUNT && action->kind != ACTION_SUM) {
		statistic.value.state = VALUE_UNAVAILABLE;
		statistic.value.reason = "no hits";
	} else if (action->kind == ACTION_AVG) {
		statistic.value =
			mean_value(arena, (double)result->number / (double)tally->count, style);
	}
	return statistic;
}

struct aggregate_row tally_report(struct arena *arena, const struct tally *tally)
{
	size_t count = spec_of(tally)->actions.count;
	struct statistic *statistics = ARENA_ARRAY(arena, struct statistic, count);

	for (size_t i = 0; i < count; i++)
		statistics[i] = report_action(arena, tally, i);
	return (struct aggregate_row){ tally->plan->key_schema, tally->key, statistics, count };
}
