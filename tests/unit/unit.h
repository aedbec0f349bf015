/* cmocka, after the headers that it needs. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

#define TEST(name) static void name(UNUSED void **state)

#define assert_no_error(call)                                                                      \
	do {                                                                                       \
		struct error *unexpected = (call);                                                 \
		if (unexpected)                                                                    \
			fail_msg("%s", unexpected->message);                                       \
	} while (0)
