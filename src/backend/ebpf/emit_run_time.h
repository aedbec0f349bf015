/*
 * How long a thread has run. The scheduler's own sum is brought up to date only at ticks and
 * switches, milliseconds apart, so what has passed since is added from the clock. The scheduler's
 * clock is not ours, which puts the result off by a constant: only differences mean anything.
 */
#pragma once

#include "backend/ebpf/emitter.h"

/* Replaces the pointer in R0 with a word of the kernel's struct there. False if it has no such. */
bool emit_kernel_member(struct emitter *emitter, const char *type, const char *path);
/* The same for a word of the running thread's task_struct, and of its mm_struct. */
bool emit_of_task(struct emitter *emitter, const char *path);
bool emit_of_memory(struct emitter *emitter, const char *path);
void emit_run_time(struct emitter *emitter, struct label failed);
