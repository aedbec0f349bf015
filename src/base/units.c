#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

struct unit {
	const char *name;
	uint64_t scale;
};

static const struct unit time_units[] = {
	{ "ns", 1 },
	{ "us", 1000 },
	{ "ms", 1000000 },
	{ "s", NANOSECONDS_PER_SECOND },
	{ "µs", 1000 },
	{ "m", 60 * NANOSECONDS_PER_SECOND },
	{ "min", 60 * NANOSECONDS_PER_SECOND },
	{ "h", 3600 * NANOSECONDS_PER_SECOND },
};

enum {
	SHOWN_TIME_UNITS = 4 /* the first ones */
};

static const char size_prefixes[] = "KMGT";

/* Where the unit starts, or NULL if no number comes before it. */
static const char *skip_number(const char *text)
{
	static const char digits[] = "0123456789";
	const char *end = text + strspn(text, digits);

	if (*end == '.' && isdigit((unsigned char)end[1]))
		end += 1 + strspn(end + 1, digits);
	return end == text ? NULL : end;
}

/* In integers, so that 0.3s is exact. */
static bool scale_number(const char *text, const char *end, uint64_t scale, uint64_t *result)
{
	unsigned __int128 number = 0, divisor = 1;
	bool in_fraction = false;

	for (; text < end && divisor < NANOSECONDS_PER_SECOND * 1000; text++) {
		if (*text == '.') {
			in_fraction = true;
			continue;
		}
		number = number * 10 + (unsigned)(*text - '0');
		divisor *= in_fraction ? 10 : 1;
		if (number / divisor > UINT64_MAX / scale)
			return false;
	}
	number = number * scale / divisor;
	*result = (uint64_t)number;
	return number <= UINT64_MAX;
}

bool units_parse_time(const char *text, uint64_t *nanoseconds)
{
	const char *unit = skip_number(text);

	for (size_t i = 0; unit && i < ARRAY_LENGTH(time_units); i++)
		if (strcmp(unit, time_units[i].name) == 0)
			return scale_number(text, unit, time_units[i].scale, nanoseconds);
	return false;
}

bool units_parse_size(const char *text, uint64_t *bytes)
{
	const char *unit = skip_number(text), *prefix, *rest;

	if (!unit)
		return false;
	prefix = *unit ? strchr(size_prefixes, toupper((unsigned char)*unit)) : NULL;
	rest = prefix ? unit + 1 : unit;
	if (*rest && strcasecmp(rest, "B") != 0 && !(prefix && strcasecmp(rest, "iB") == 0))
		return false;
	return scale_number(text, unit,
			    prefix ? UINT64_C(1024) << 10 * (prefix - size_prefixes) : 1, bytes);
}

bool units_parse_count(const char *text, uint64_t *count)
{
	char *end;

	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	*count = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	return !errno && !*end;
}

void units_add_duration(struct text *text, uint64_t nanoseconds)
{
	const struct unit *unit = time_units;
	uint64_t step = 1, steps = nanoseconds, per_unit;

	/* Round to three digits first: 999,600 ns is 1.00ms, not 1000us. */
	while (steps >= 1000 && step < NANOSECONDS_PER_SECOND) {
		step *= 10;
		steps = nanoseconds / step + (nanoseconds % step >= step / 2);
	}
	while (unit->scale < step && unit < &time_units[SHOWN_TIME_UNITS - 1])
		unit++;
	per_unit = unit->scale / step;
	text_add_unsigned(text, steps / per_unit);
	if (per_unit > 1) {
		text_add_char(text, '.');
		text_add_padded(text, steps % per_unit, per_unit == 10 ? 1 : 2, '0');
	}
	text_add(text, unit->name);
}

void units_add_size(struct text *text, uint64_t bytes)
{
	double number = (double)bytes;
	size_t power = 0;

	for (; number >= 1024 && size_prefixes[power]; power++)
		number /= 1024;
	if (power == 0)
		text_format(text, "%.0f B", number);
	else
		text_format(text, "%.*f %ciB", number < 100, number, size_prefixes[power - 1]);
}

void units_add_count(struct text *text, uint64_t count)
{
	if (count < 1000) {
		text_add_unsigned(text, count);
		return;
	}
	units_add_count(text, count / 1000);
	text_add_char(text, ',');
	text_add_padded(text, count % 1000, 3, '0');
}
