/* UTF-8, strictly: no overlong forms, no surrogates. */
#pragma once

#include "base/text.h"

#define UTF8_BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The length of the character that `bytes` start with, or 0 if they start with none. */
size_t utf8_decode(struct bytes bytes, uint32_t *character);

bool utf8_is_valid(struct bytes bytes);

/* A number that is no character becomes U+FFFD. */
void utf8_add(struct text *text, uint32_t character);

/* `bytes` without a last character that a cut has left incomplete. */
struct bytes utf8_drop_partial(struct bytes bytes);

/* How many columns a terminal gives it: 0, 1 or 2, whatever the locale. */
unsigned utf8_width(uint32_t character);

/* Whether it acts on a terminal or reorders text, in place of showing. */
bool utf8_is_control(uint32_t character);
