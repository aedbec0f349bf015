/* Decides what to read of a value so that it can be shown as a debugger would show it. */
#pragma once

#include "resolve/values/operand.h"

/* The argument, which may be NULL, gives the format and @user. Only those can be wrong. */
MUST_CHECK struct error *show_operand(struct lowering *lowering, struct operand operand,
				      const struct argument_spec *argument,
				      const struct capture **capture);

const struct capture *capture_new(struct lowering *lowering, struct capture capture);

/* `child`, as it was at the function's entry. */
const struct capture *capture_at_entry(struct lowering *lowering, const struct capture *child);
