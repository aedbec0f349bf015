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

static struct error *parse_line(struct arena *arena, char *line, struct probe_specs *probes)
{
	struct probe_spec probe;

	/* Not only on the first line: files get joined with cat. */
	if (strncmp(line, UTF8_BYTE_ORDER_MARK, strlen(UTF8_BYTE_ORDER_MARK)) == 0)
		line += strlen(UTF8_BYTE_ORDER_MARK);
	cut_comment(line);
	while (is_space(*line))
		line++;
	if (!*line)
		return NULL;
	/* Else a string in Latin-1 would silently never match. */
	if (!utf8_is_valid(bytes_of(line)))
		return error_hint(error_usage("the probe is not UTF-8: %s", line),
				  "convert the file: iconv -f CP1252 -t UTF-8; in a string, write "
				  "any other byte as \\xe9");
	TRY(spec_parse_probe(arena, line, &probe));
	ARENA_PUSH(arena, probes, probe);
	return NULL;
}

struct error *spec_parse_file(struct arena *arena, const char *path, struct probe_specs *probes)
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

		*end = '\0';
		TRY(error_context(parse_line(arena, line, probes), "%s:%zu", path, number));
		line = next;
	}
	return probes->count > known ? NULL : error_usage("%s holds no probe", path);
}
