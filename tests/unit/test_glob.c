#include "unit.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "ir/glob.h"

static bool matches(const struct glob *glob, const char *text)
{
	uint64_t state = GLOB_START;

	for (size_t i = 0; i <= strlen(text); i++)
		state = glob_step(glob, state, (uint8_t)text[i]);
	return state == glob->accept;
}

static void compose(char *text, const char *const *parts, size_t part_count, unsigned *seed)
{
	*text = '\0';
	for (int count = rand_r(seed) % 6; count > 0; count--)
		text = stpcpy(text, parts[(size_t)rand_r(seed) % part_count]);
}

TEST(random_globs_agree_with_fnmatch)
{
	static const char *const elements[] = { "a",	"b",	"*",	 "*",	 "?",
						"[ab]", "[!a]", "[a-c]", "[]a]", "\\*" };
	static const char *const letters[] = { "a", "a", "b", "c", "*", "]" };
	unsigned seed = 1;

	for (int round = 0; round < 3000; round++) {
		char pattern[32], text[8];
		struct glob glob;

		compose(pattern, elements, ARRAY_LENGTH(elements), &seed);
		assert_true(glob_compile(pattern, &glob));
		for (int i = 0; i < 20; i++) {
			compose(text, letters, ARRAY_LENGTH(letters), &seed);
			if (matches(&glob, text) != (fnmatch(pattern, text, 0) == 0))
				fail_msg("'%s' against '%s'", text, pattern);
		}
	}
}

TEST(a_glob_holds_62_elements)
{
	char pattern[64] = { 0 };
	struct glob glob;

	memset(pattern, 'x', 62);
	assert_true(glob_compile(pattern, &glob));
	assert_true(matches(&glob, pattern));
	pattern[62] = 'x';
	assert_false(matches(&glob, pattern));
	assert_false(glob_compile(pattern, &glob));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_globs_agree_with_fnmatch),
		cmocka_unit_test(a_glob_holds_62_elements),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
