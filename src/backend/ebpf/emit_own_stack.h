/*
 * Tells a thread's own stack from a coroutine's.
 *
 * The first thread's begins where the kernel put it. Its thread pointer says nothing of that, and
 * on arm64 the kernel's copy is stale until the thread has been switched out. Any other thread's
 * stack runs without a break from a guard page up to its thread pointer.
 */
#pragma once

#include "backend/ebpf/emitter.h"

/* Evaluates CONTEXT_OFF_STACK. The generator must have `has_loops`. */
void emit_is_off_stack(struct emitter *emitter, struct label failed);
