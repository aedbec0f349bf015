/* The exception tables of 32-bit ARM: .ARM.exidx and .ARM.extab. */
#pragma once

#include "object/object.h"
#include "unwind/rules.h"

/*
 * The rules in the body of the function around an address. They are right at calls, and may be
 * wrong elsewhere. False for a function that the tables say cannot be unwound.
 */
bool exidx_rules_at(const struct object *object, uint64_t address, struct frame_rules *rules);
