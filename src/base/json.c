#include "base/json.h"

#include "base/utf8.h"

static void add_escape(struct text *text, uint32_t character)
{
	static const char letters[] = {
		['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r', ['"'] = '"', ['\\'] = '\\',
	};

	text_add_char(text, '\\');
	if (character < sizeof(letters) && letters[character]) {
		text_add_char(text, letters[character]);
		return;
	}
	text_add_char(text, 'u');
	text_add_repeated(text, '0',
			  (character < 0x10) + (character < 0x100) + (character < 0x1000));
	text_add_hex(text, character);
}

static inline bool is_plain(uint8_t byte, bool in_html)
{
	if (in_html && (byte == '<' || byte == '>' || byte == '&'))
		return false;
	return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
}

/* Adds the first character, which is not plain ASCII, and returns its length. */
static size_t add_special(struct text *text, struct bytes bytes)
{
	uint32_t character;
	size_t length = utf8_decode(bytes, &character);

	if (length == 0) {
		text_add(text, "\\\\x");
		text_add_hex(text, bytes.data[0]);
		return 1;
	}
	if (length == 1 || utf8_is_control(character))
		add_escape(text, character);
	else
		text_add_bytes(text, bytes.data, length);
	return length;
}

void json_bytes(struct json *json, struct bytes bytes)
{
	struct text *text = json_raw(json);

	text_add_char(text, '"');
	while (bytes.size) {
		size_t length = 0;

		while (length < bytes.size && is_plain(bytes.data[length], json->in_html))
			length++;
		text_add_bytes(text, bytes.data, length);
		if (length < bytes.size)
			length += add_special(text, bytes_from(bytes, length));
		bytes = bytes_from(bytes, length);
	}
	text_add_char(text, '"');
}

void json_string(struct json *json, const char *string)
{
	if (string)
		json_bytes(json, bytes_of(string));
	else
		text_add(json_raw(json), "null");
}

struct json *json_key(struct json *json, const char *key)
{
	json_bytes(json, bytes_of(key));
	text_add_char(json->text, ':');
	json->needs_comma = false;
	return json;
}

void json_unsigned(struct json *json, uint64_t number)
{
	text_add_unsigned(json_raw(json), number);
}

void json_signed(struct json *json, int64_t number)
{
	text_add_signed(json_raw(json), number);
}

void json_bool(struct json *json, bool truth)
{
	text_add(json_raw(json), truth ? "true" : "false");
}

void json_address(struct json *json, uint64_t address)
{
	struct text *text = json_raw(json);

	text_add(text, "\"0x");
	text_add_hex(text, address);
	text_add_char(text, '"');
}

void json_begin_record(struct json *json, const char *type)
{
	json_open(json, '{');
	json_string(json_key(json, "type"), type);
}

void json_end_record(struct json *json)
{
	text_add(json->text, "}\n");
	json->needs_comma = false;
}
