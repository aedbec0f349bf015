/* Recognises by their bytes the pieces of code that signal handlers and threads return to. */
#pragma once

#include "unwind/infer.h"

/* If the point is in the code that ends a signal handler: how to get the interrupted registers. */
bool trampoline_signal_rules(const struct frame_point *point, struct frame_rules *rules);

/* The same at the start of the vdso's only trampoline, for when its code is missing. */
void trampoline_vdso_signal_rules(const struct arch *arch, struct frame_rules *rules);

/* Whether the point is just after the system call that makes a thread or a process. */
bool trampoline_follows_clone(const struct frame_point *point);

/* Whether the point is a return address at which the thread ends, as in clone(). */
bool trampoline_ends_thread(const struct frame_point *point);
