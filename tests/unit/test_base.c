#include "unit.h"

#include "base/cursor.h"
#include "base/sort.h"
#include "base/suggest.h"
#include "base/table.h"
#include "base/text.h"

TEST(table_keeps_other_keys_when_one_is_removed)
{
	enum {
		COUNT = 5000
	};
	static char values[COUNT];
	AUTO_TABLE struct table table = { 0 };

	for (uint64_t i = 0; i < COUNT; i++)
		*table_slot_number(&table, i * 4096) = &values[i];
	for (uint64_t i = 0; i < COUNT; i += 3)
		assert_ptr_equal(table_remove(&table, &(uint64_t){ i * 4096 }, 8), &values[i]);
	for (uint64_t i = 0; i < COUNT; i++)
		assert_ptr_equal(table_get_number(&table, i * 4096), i % 3 ? &values[i] : NULL);
}

TEST(sorting_by_key_uses_every_byte_and_keeps_the_order_of_ties)
{
	AUTO_VECTOR VECTOR(struct {
		size_t serial;
		uint64_t key;
	}) pairs = { 0 };
	size_t serial_sum = 0;

	/* Each of 500 scattered keys comes three times. */
	for (size_t i = 0; i < 1500; i++) {
		uint64_t kind = i % 500, scattered = kind * UINT64_C(0x9e3779b97f4a7c15);

		VECTOR_PUSH(&pairs,
			    (__typeof__(*pairs.items)){ i, scattered >> kind % 64 << 9 | kind });
	}
	VECTOR_SORT_BY(&pairs, key, NULL);
	for (size_t i = 0; i < pairs.count; i++) {
		serial_sum += pairs.items[i].serial;
		if (i % 3)
			assert_int_equal(pairs.items[i].serial, pairs.items[i - 1].serial + 500);
		else if (i)
			assert_true(pairs.items[i - 1].key < pairs.items[i].key);
	}
	assert_int_equal(serial_sum, 1499 * 1500 / 2);
}

TEST(cursor_reads_both_byte_orders_and_stays_failed)
{
	static const uint8_t data[] = { 1, 2, 3, 0xe5, 0x8e, 0x26, 0x7f, 'x' };
	struct cursor little = cursor_over((struct bytes){ data, sizeof(data) }, false);
	struct cursor big = cursor_over((struct bytes){ data, sizeof(data) }, true);

	assert_int_equal(cursor_unsigned(&big, 3), 0x010203);
	assert_int_equal(cursor_unsigned(&little, 3), 0x030201);
	assert_int_equal(cursor_uleb128(&little), 624485);
	assert_int_equal(cursor_sleb128(&little), -1);
	assert_false(little.failed);
	assert_string_equal(cursor_string(&little), "");
	cursor_seek(&little, 0);
	assert_int_equal(cursor_u8(&little), 0);
	assert_true(little.failed);
}

TEST(text_prints_the_extreme_numbers)
{
	AUTO_TEXT struct text text = { 0 };

	text_add_signed(&text, INT64_MIN);
	text_format(&text, "%200s", "");
	text_add_unsigned(&text, UINT64_MAX);
	assert_int_equal(text.length, 240);
	assert_memory_equal(text.data, "-9223372036854775808 ", 21);
	assert_string_equal(text_string(&text) + 220, "18446744073709551615");
}

TEST(suggestions_put_typos_before_longer_names)
{
	static const char *const names[] = { "old_count", "main", "count", "count", "x" };
	struct suggestions suggestions = { .wanted = "cuont" };
	struct error *error;

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		suggestions_offer(&suggestions, names[i]);
	suggestions_offer(&suggestions, "the_cuonter");
	error = suggestions_hint(&suggestions, error_usage("no such name"));
	assert_string_equal(error->hint, "did you mean 'count' or 'the_cuonter'?");
	error_free(error);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(table_keeps_other_keys_when_one_is_removed),
		cmocka_unit_test(sorting_by_key_uses_every_byte_and_keeps_the_order_of_ties),
		cmocka_unit_test(cursor_reads_both_byte_orders_and_stays_failed),
		cmocka_unit_test(text_prints_the_extreme_numbers),
		cmocka_unit_test(suggestions_put_typos_before_longer_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
