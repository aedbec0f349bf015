/* The numbers in values, as every format spells them. */
#pragma once

#include "base/real.h"
#include "event/value.h"

void number_add_signed(struct text *text, __int128 number);

/* An integer or an enum, in decimal. */
void number_add_integer(struct text *text, const struct value *value);

/* A float, by its shape's format. */
struct real number_real(const struct value *value);
