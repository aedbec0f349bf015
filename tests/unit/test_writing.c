#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/destination.h"
#include "base/file.h"
#include "base/grid.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "base/units.h"
#include "base/writer.h"

static int enter_scratch(void **state)
{
	*state = string_duplicate("/tmp/dwarftap-test-XXXXXX");
	return mkdtemp(*state) ? chdir(*state) : -1;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
			UNUSED struct FTW *walk)
{
	return remove(path);
}

static int leave_scratch(void **state)
{
	AUTO_FREE char *scratch = *state;

	return chdir("/") || nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static struct error *put(const char *path, unsigned flags, const char *contents)
{
	AUTO_WRITER struct writer *writer = NULL;

	TRY(writer_open(path, flags, &writer));
	TRY(writer_write(writer, contents, strlen(contents)));
	return writer_finish(writer);
}

static void assert_holds(const char *path, const char *expected)
{
	AUTO_TEXT struct text contents = { 0 };

	assert_no_error(file_read(path, 100, &contents));
	assert_string_equal(text_string(&contents), expected);
}

static void assert_fails(struct error *error, const char *says)
{
	assert_non_null(error);
	assert_non_null(strstr(error->message, says));
	error_free(error);
}

TEST(an_atomic_file_appears_whole_or_not_at_all)
{
	struct writer *writer;

	assert_no_error(destination_make_directory("folder", 0700));
	assert_no_error(put("folder/file", 0, "old"));
	assert_no_error(writer_open("folder/file", WRITER_ATOMIC, &writer));
	text_add(&writer->buffer, "half");
	assert_no_error(writer_flush(writer));
	writer_destroy(&writer);
	assert_holds("folder/file", "old");

	assert_no_error(writer_open("folder/file", WRITER_ATOMIC, &writer));
	text_add(&writer->buffer, "?ew");
	assert_no_error(writer_patch(writer, 0, "n", 1));
	assert_no_error(writer_finish(writer));
	writer_destroy(&writer);
	assert_holds("folder/file", "new");
	assert_int_equal(unlink("folder/file") || rmdir("folder"), 0);
}

TEST(a_private_file_does_not_inherit_an_old_mode)
{
	struct stat status;

	assert_no_error(put("file", 0, "public"));
	assert_int_equal(chmod("file", 0666), 0);
	assert_no_error(put("file", WRITER_PRIVATE, "secret"));
	assert_int_equal(stat("file", &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
}

TEST(links_of_ones_own_are_followed)
{
	assert_int_equal(mkdir("real", 0700) || symlink("real", "folder") ||
				 symlink("../folder/target", "real/link") ||
				 symlink("loop", "loop"),
			 0);
	assert_no_error(put("folder/link", WRITER_ATOMIC, "through"));
	assert_holds("real/target", "through");
	assert_fails(put("loop", 0, ""), strerror(ELOOP));
}

TEST(root_follows_no_link_of_another_user)
{
	if (geteuid() != 0)
		skip();
	assert_no_error(put("precious", 0, "kept"));
	assert_int_equal(symlink("precious", "last") || lchown("last", 1, 1) ||
				 symlink(".", "middle") || lchown("middle", 1, 1) ||
				 symlink("last", "ours"),
			 0);
	assert_fails(put("last", 0, ""), "another user's");
	assert_fails(put("middle/precious", WRITER_ATOMIC, ""), "another user's");
	assert_fails(put("ours", WRITER_PRIVATE, ""), "another user's");
	assert_fails(destination_make_directory("middle/new", 0700), "another user's");
	assert_holds("precious", "kept");
}

TEST(a_full_disk_and_a_closed_reader_are_told_apart)
{
	AUTO_FREE char *path = NULL;
	AUTO_WRITER struct writer *writer = NULL;
	struct error *error;
	int ends[2];

	assert_fails(put("/dev/full", WRITER_ATOMIC, "x"), strerror(ENOSPC));
	signal(SIGPIPE, SIG_IGN);
	assert_int_equal(pipe(ends), 0);
	path = string_format("/dev/fd/%d", ends[1]);
	assert_no_error(writer_open(path, WRITER_PRIVATE, &writer));
	close(ends[0]);
	close(ends[1]);
	text_add(&writer->buffer, "x");
	error = writer_finish(writer);
	assert_int_equal(error->system_code, EPIPE);
	error_free(error);
}

TEST(units_are_read_exactly)
{
	uint64_t number;

	assert_true(units_parse_time("0.3s", &number) && number == 300000000);
	assert_true(units_parse_time("2m", &number) && number == 120000000000);
	assert_true(units_parse_size("1.5MiB", &number) && number == 1572864);
	assert_true(units_parse_size("64k", &number) && number == 65536);
	assert_false(units_parse_time("20", &number) || units_parse_time("-1s", &number) ||
		     units_parse_time("6000000h", &number) || units_parse_size("1X", &number) ||
		     units_parse_count("1e3", &number) || units_parse_count("-1", &number));
}

TEST(durations_keep_three_digits)
{
	static const uint64_t times[] = { 0, 999, 1000, 12345, 999499, 999500, 1234567890123 };
	AUTO_TEXT struct text text = { 0 };

	for (size_t i = 0; i < ARRAY_LENGTH(times); i++) {
		units_add_duration(&text, times[i]);
		text_add_char(&text, ' ');
	}
	assert_string_equal(text_string(&text), "0ns 999ns 1.00us 12.3us 999us 1.00ms 1235s ");
}

TEST(a_grid_lines_up_whatever_the_bytes)
{
	static const char *const names[] = { "日本", "e\u0301", "\033\xc2\x9b\xff" };
	AUTO_GRID struct grid grid = { .alignments = "lr" };
	AUTO_TEXT struct text text = { 0 };

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		terminal_paint(grid_cell(&grid), i == 0, INK_STRONG, names[i]);
		text_add_unsigned(grid_cell(&grid), i * 50);
		grid_end_row(&grid);
	}
	grid_print(&grid, &text);
	assert_string_equal(text_string(&text), "\033[0;1m日本\033[0m                0\n"
						"e\u0301                  50\n"
						"\\x1b\\xc2\\x9b\\xff  100\n");
}

TEST(json_cannot_end_a_script_element)
{
	AUTO_TEXT struct text text = { 0 };

	json_string(&(struct json){ .text = &text, .in_html = true }, "</script>\u2028");
	assert_string_equal(text_string(&text), "\"\\u003c/script\\u003e\\u2028\"");
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH(an_atomic_file_appears_whole_or_not_at_all),
		IN_SCRATCH(a_private_file_does_not_inherit_an_old_mode),
		IN_SCRATCH(links_of_ones_own_are_followed),
		IN_SCRATCH(root_follows_no_link_of_another_user),
		cmocka_unit_test(a_full_disk_and_a_closed_reader_are_told_apart),
		cmocka_unit_test(units_are_read_exactly),
		cmocka_unit_test(durations_keep_three_digits),
		cmocka_unit_test(a_grid_lines_up_whatever_the_bytes),
		cmocka_unit_test(json_cannot_end_a_script_element),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
