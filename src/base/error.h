/*
 * Errors are objects. A function that can fail returns NULL on success, and otherwise an error
 * that its caller passes on or frees. Only the command line prints one.
 *
 * A message names the cause, in lower case and with no full stop. A hint names the cure.
 */
#pragma once

#include "base/common.h"

enum error_kind {
	ERROR_FAILURE, /* the machine or a file let us down: exit status 1 */
	ERROR_USAGE,   /* the command line or a probe is wrong: exit status 2 */
};

/* A word in something the user typed. `source` is the whole text. */
struct span {
	const char *source;
	size_t offset, length;
};

struct error {
	enum error_kind kind;
	int system_code; /* an errno value, or 0 */
	char *message;
	char *hint;	  /* may be NULL; may hold several lines */
	struct span span; /* what to put a caret under, where span.source is set; owned */
};

MUST_CHECK struct error *error_failure(const char *format, ...) PRINTF_LIKE(1);
MUST_CHECK struct error *error_usage(const char *format, ...) PRINTF_LIKE(1);

/* A failure that ends with the system's words for the errno value `code`. */
MUST_CHECK struct error *error_system(int code, const char *format, ...) PRINTF_LIKE(2);

/* A usage error that points at a word. */
MUST_CHECK struct error *error_at(struct span span, const char *format, ...) PRINTF_LIKE(2);

/* The next three return `error`, and pass NULL through. */

/* Adds a line to the hint. */
struct error *error_hint(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Puts "CONTEXT: " before the message. */
struct error *error_context(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Points the error at `span`, unless it already points somewhere. */
struct error *error_locate(struct error *error, struct span span);

void error_free(struct error *error);

/* For a caller to whom the cause does not matter. Frees the error. */
static inline bool succeeded(struct error *error)
{
	bool is_success = !error;

	error_free(error);
	return is_success;
}

/* Returns from the calling function if `call` gives an error. */
#define TRY(call)                                                                                  \
	do {                                                                                       \
		struct error *tried_error = (call);                                                \
		if (tried_error)                                                                   \
			return tried_error;                                                        \
	} while (0)
