/* Files of probes, as any editor saves them. */
#include "base/file.h"
#include "base/utf8.h"
#include "spec/scanner.h"

enum {
	PROBE_FILE_LIMIT = 4 << 20
};

/* A comment starts at a # that begins a word: those of "a #1" and {lambda()#1} start none. */
static void cut_comment(char *line)
{
	for (char *next = line; *next;) {
		size_t quoted = is_one_of(*next, "\"'") ? quoted_length(next) : 0;

		if (*next == '#' && (next == line || is_space(next[-1])))
			*next = '\0';
		else
			next += MAX(quoted, 1 + (size_t)(*next == '\\' && next[1]));
	}
}

/* What is left without a comment and leading spaces; it may be empty. */
static const char *probe_in(char *line)
{
	/* Not only on the first line: files get joined with cat. */
	if (strncmp(line, UTF8_BYTE_ORDER_MARK, strlen(UTF8_BYTE_ORDER_MARK)) == 0)
		line += strlen(UTF8_BYTE_ORDER_MARK);
	cut_comment(line);
	while (is_space(*line))
		line++;
	return line;
}

struct error *spec_parse_file(struct arena *arena, const char *path, struct notifier *notifier,
			      struct probe_specs *probes)
{
	AUTO_TEXT struct text contents = { 0 };
	size_t known = probes->count;
	char *line;

	TRY(file_read(path, PROBE_FILE_LIMIT, &contents));
	if (strlen(text_string(&contents)) != contents.length)
		return error_hint(error_usage("%s is UTF-16 or binary, not UTF-8 text", path),
				  "save it as UTF-8, or convert it: iconv -f UTF-16 -t UTF-8");
	line = contents.data;
	for (size_t number = 1; *line; number++) {
		char *end = line + strcspn(line, "\r\n");
		char *next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
		struct probe_spec probe;
		const char *text;

		*end = '\0';
		text = probe_in(line);
		line = next;
		if (!*text)
			continue;
		if (!utf8_is_valid(bytes_of(text)))
			notice(notifier, NOTICE_WARNING,
			       "%s:%zu: the probe is not UTF-8, so its text matches only those "
			       "very "
			       "bytes; to convert it: iconv -f CP1252 -t UTF-8",
			       path, number);
		TRY(error_context(spec_parse_probe(arena, text, &probe), "%s:%zu", path, number));
		ARENA_PUSH(arena, probes, probe);
	}
	return probes->count > known ? NULL : error_usage("%s holds no probe", path);
}
