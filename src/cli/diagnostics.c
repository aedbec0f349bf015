#include "cli/diagnostics.h"

#include <stdio.h>
#include <stdlib.h>

int diagnostics_report(struct error *error)
{
	int status;

	if (!error)
		return EXIT_SUCCESS;
	fprintf(stderr, "dwarftap: error: %s\n", error->message);
	if (error->span.source)
		fprintf(stderr, "  %s\n  %*s^\n", error->span.source, (int)error->span.offset, "");
	if (error->hint)
		fprintf(stderr, "%s\n", error->hint);
	status = error->kind == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
	error_free(error);
	return status;
}

static void print_notice(UNUSED struct notifier *self, enum notice_kind kind, const char *message)
{
	if (kind != NOTICE_PROGRESS)
		fprintf(stderr, "dwarftap: %s%s\n", kind == NOTICE_WARNING ? "warning: " : "",
			message);
}

struct notifier diagnostics_notifier(void)
{
	return (struct notifier){ .notify = print_notice };
}
