/* How far compressed data may grow. Debug info shrinks to a third, and seldom to a tenth. */
#pragma once

#include "base/error.h"

enum {
	INFLATION_LIMIT = 200
};

static inline struct error *error_inflates_too_far(const char *name)
{
	return error_hint(error_failure("%s inflates to more than the limit of %d times its size",
					name, INFLATION_LIMIT),
			  "if it is not damaged, use a copy that is not compressed");
}
