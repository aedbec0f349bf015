/* Names of functions and of files, and the searches that find them. */
#include "unit.h"

#include "base/path.h"
#include "base/search.h"
#include "object/demangle.h"
#include "object/name_match.h"

TEST(typed_names_match)
{
	static const struct {
		const char *typed, *name;
		enum name_match match;
	} cases[] = {
		{ "a::f", "a::f", MATCH_WHOLE },
		{ "f", "a::f", MATCH_PARTIAL },
		{ "::f", "a::f", MATCH_NONE },
		{ "f", "a::ff", MATCH_NONE },
		{ "f", "g<a::f>", MATCH_NONE },
		{ "a::B::f", "a::B<c::D<int> >::f<long>", MATCH_WHOLE },
		{ "f<int>", "f<long>", MATCH_NONE },
		{ "a::f", "a::(anonymous namespace)::f", MATCH_WHOLE },
		{ "A::operator<", "A::operator<<", MATCH_NONE },
		{ "A::operator<<", "A::operator<< <int>", MATCH_WHOLE },
		{ "A::f()", "A::f() const", MATCH_PARTIAL },
		{ "a::T::fmt", "<a::T as core::fmt::Debug>::fmt", MATCH_WHOLE },
		{ "main.Map", "main.Map[go.shape.int_0]", MATCH_WHOLE },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		if (name_match(cases[i].typed, cases[i].name) != cases[i].match)
			fail_msg("%s against %s", cases[i].typed, cases[i].name);
}

TEST(linkage_names_become_source_names)
{
	static const char *const cases[][2] = {
		{ "_ZN1a1fB5cxx11Ev.isra.0.cold", "a::f" },
		{ "_Z3maxIiET_S0_S0_", "max<int>" },
		{ "_ZN3app3run17h0123456789abcdefE.llvm.77", "app::run" },
		{ "_RNvMCs1_3appNtB2_5Store3put", "app::Store::put" },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		AUTO_TEXT struct text name = { 0 };

		assert_true(demangle(cases[i][0], DEMANGLE_NAME, &name));
		assert_string_equal(text_string(&name), cases[i][1]);
	}
	assert_true(name_suffixes("f.part.0.cold", false).is_cold);
	assert_int_equal(name_suffixes("f.lto_priv.0", false).stem_length, 1);
	assert_false(name_suffixes("main.cold", true).is_cold);
}

TEST(paths_join)
{
	static const char *const cases[][3] = {
		{ "/a/b", "../c/./d.c", "/a/c/d.c" },
		{ "/a", "/b.c", "/b.c" },
		{ "./build", "../../a.c", "../a.c" },
		{ "/", "../a.c", "/a.c" },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		AUTO_TEXT struct text path = { 0 };

		path_append(&path, cases[i][0]);
		path_append(&path, cases[i][1]);
		assert_string_equal(text_string(&path), cases[i][2]);
	}
	assert_true(path_has_tail("/a/b/c.c", "../b/c.c"));
	assert_false(path_has_tail("/a/abc.c", "c.c"));
}

TEST(bytes_are_found_at_every_offset)
{
	uint8_t haystack[200];

	for (size_t at = 0; at + 4 <= sizeof(haystack); at++) {
		memset(haystack, 'a', sizeof(haystack));
		memcpy(haystack + at, (char[]){ 'a', 'a', 'b', 'c' }, 4);
		assert_ptr_equal(
			bytes_find((struct bytes){ haystack, sizeof(haystack) }, "aabc", 4),
			haystack + at);
		assert_null(bytes_find((struct bytes){ haystack, at + 3 }, "aabc", 4));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(typed_names_match),
		cmocka_unit_test(linkage_names_become_source_names),
		cmocka_unit_test(paths_join),
		cmocka_unit_test(bytes_are_found_at_every_offset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
