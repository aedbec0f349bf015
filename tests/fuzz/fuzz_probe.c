/* The probe language, expressions included. */
#include "fuzz.h"

#include <assert.h>
#include <string.h>

#include "spec/spec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct probe_spec probe;
	struct error *error =
		spec_parse_probe(&arena, arena_substring(&arena, (const char *)data, size), &probe);

	/* A caret must have something to stand under. */
	assert(!error || !error->span.source || error->span.offset <= strlen(error->span.source));
	error_free(error);
	return 0;
}
