/*
 * The two ends of a call. At a function's first instruction, a location in DWARF may describe a
 * frame that does not exist yet, and nothing describes the result. The calling convention knows
 * both, but only for a function that keeps to it.
 */
#pragma once

#include "resolve/names/dwarf_frame.h"

#define FRAME_NOT_READY "its function's frame is not set up here"

/* Corrects a parameter's place for a site at the function's first instruction. */
void dwarf_entry_parameter(struct dwarf_frame *frame, const struct declaration *declaration,
			   struct variable *variable);

/* False for a location in a frame that a prologue has yet to fill, or an epilogue has left. */
bool dwarf_entry_frame_is_ready(struct dwarf_frame *frame, const struct location *location);

/* As in struct name_source. */
bool dwarf_entry_result(struct dwarf_frame *frame, struct variable *result);
