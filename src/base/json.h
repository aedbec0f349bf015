/* Writes JSON into a text, and puts the commas in. Start with `{ .text = text }`. */
#pragma once

#include "base/text.h"

struct json {
	struct text *text;
	bool in_html; /* also escape <, > and &, for data inside a <script> element */
	bool needs_comma;
};

/* Starts a value that the caller spells into the text that it gets back. */
static inline struct text *json_raw(struct json *json)
{
	if (json->needs_comma)
		text_add_char(json->text, ',');
	json->needs_comma = true;
	return json->text;
}

/* `bracket` is { or [. */
static inline void json_open(struct json *json, char bracket)
{
	text_add_char(json_raw(json), bracket);
	json->needs_comma = false;
}

/* `bracket` is } or ]. */
static inline void json_close(struct json *json, char bracket)
{
	text_add_char(json->text, bracket);
	json->needs_comma = true;
}

/* Returns `json`, so that a member is one line: json_unsigned(json_key(json, "line"), 12). */
struct json *json_key(struct json *json, const char *key);

/* Any bytes. One that is not UTF-8 becomes the four characters \xNN. */
void json_bytes(struct json *json, struct bytes bytes);

/* The same; NULL gives null. */
void json_string(struct json *json, const char *string);

void json_unsigned(struct json *json, uint64_t number);
void json_signed(struct json *json, int64_t number);
void json_bool(struct json *json, bool truth);

/* A string such as "0x7f00". */
void json_address(struct json *json, uint64_t address);

/* A line of JSON Lines: an object whose first member is "type". */
void json_begin_record(struct json *json, const char *type);
void json_end_record(struct json *json);
