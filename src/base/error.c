#include "base/error.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

/* Formats the variable arguments of the calling function into a new string. */
#define FORMAT_ARGUMENTS(format)                                                                   \
	({                                                                                         \
		struct text formatted = { 0 };                                                     \
		va_list arguments;                                                                 \
		va_start(arguments, format);                                                       \
		text_vformat(&formatted, format, arguments);                                       \
		va_end(arguments);                                                                 \
		text_take(&formatted);                                                             \
	})

static struct error *error_new(enum error_kind kind, char *message)
{
	struct error *error = NEW(struct error);

	error->kind = kind;
	error->message = message;
	return error;
}

struct error *error_failure(const char *format, ...)
{
	return error_new(ERROR_FAILURE, FORMAT_ARGUMENTS(format));
}

struct error *error_usage(const char *format, ...)
{
	return error_new(ERROR_USAGE, FORMAT_ARGUMENTS(format));
}

struct error *error_system(int code, const char *format, ...)
{
	char *what = FORMAT_ARGUMENTS(format);
	struct error *error = error_failure("%s: %s", what, strerror(code));

	free(what);
	error->system_code = code;
	return error;
}

struct error *error_at(struct span span, const char *format, ...)
{
	return error_locate(error_new(ERROR_USAGE, FORMAT_ARGUMENTS(format)), span);
}

/* Replaces *target with first + separator + second, and frees both parts. */
static void join(char **target, char *first, const char *separator, char *second)
{
	*target = string_format("%s%s%s", first, separator, second);
	free(first);
	free(second);
}

struct error *error_hint(struct error *error, const char *format, ...)
{
	if (error && error->hint)
		join(&error->hint, error->hint, "\n", FORMAT_ARGUMENTS(format));
	else if (error)
		error->hint = FORMAT_ARGUMENTS(format);
	return error;
}

struct error *error_context(struct error *error, const char *format, ...)
{
	if (error)
		join(&error->message, FORMAT_ARGUMENTS(format), ": ", error->message);
	return error;
}

struct error *error_locate(struct error *error, struct span span)
{
	if (error && !error->span.source && span.source) {
		error->span = span;
		error->span.source = string_duplicate(span.source);
	}
	return error;
}

void error_free(struct error *error)
{
	if (!error)
		return;
	free(error->message);
	free(error->hint);
	free((char *)error->span.source);
	free(error);
}
