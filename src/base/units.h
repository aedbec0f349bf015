/* Times, sizes and counts as people write them. */
#pragma once

#include "base/text.h"

#define NANOSECONDS_PER_SECOND UINT64_C(1000000000)

/* These give false for anything but the whole of `text`, and for a result beyond 64 bits. */

/* "20ms", "1.5s": ns, us, ms, s, m or min, and h. A number with no unit is refused. */
bool units_parse_time(const char *text, uint64_t *nanoseconds);

/* "4096", "64K", "1.5MiB": powers of 1024, in either case. */
bool units_parse_size(const char *text, uint64_t *bytes);

/* Decimal, or hexadecimal after 0x. */
bool units_parse_count(const char *text, uint64_t *count);

/* Three or more digits and a unit: "870ns", "1.25ms", "93.0s". */
void units_add_duration(struct text *text, uint64_t nanoseconds);

/* "512 B", "1.5 MiB". */
void units_add_size(struct text *text, uint64_t bytes);

/* "1,234,567". */
void units_add_count(struct text *text, uint64_t count);
