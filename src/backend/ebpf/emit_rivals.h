/*
 * Tells apart the calls that have had one frame.
 *
 * Where coroutines take turns on one stack, and are copied out and in, several live calls have the
 * same frame. So an entry does not overwrite the call that it finds there, but shelves it under its
 * mark, and an exit whose mark is on the shelf takes that call back. Calls with the same mark too
 * are twins. The older twin has been left by an exception or a longjmp, unless the target's
 * habits say that it may be live, or the stack is not a thread's own: then neither's return gets
 * values from an entry.
 */
#pragma once

#include "backend/ebpf/emitter.h"

/*
 * At an entry, shelves the call that is in its frame. The result is for the next two: one writes
 * the new call's mark into the workspace, and the other, last, is for a call that is not kept.
 */
int emit_make_way(struct emitter *emitter);
void emit_save_mark(struct emitter *emitter, int key);
void emit_forget_twins(struct emitter *emitter, int key);

/* At an exit, replaces CALL with the frame's call that this exit is of. Either may be NULL. */
void emit_choose_rival(struct emitter *emitter);

/* Jumps if the frame surely has none of the step's calls, not even shelved. It changes nothing. */
void emit_jump_if_no_call(struct emitter *emitter, struct label target);

/* For a CALL whose exits are not watched, so that it cannot be known to have no twin. */
void emit_doubt_entry_values(struct emitter *emitter);

/* It keeps R0 and R1. */
void emit_jump_if_confused(struct assembler *code, struct label target);
