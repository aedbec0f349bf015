/* Gives a plan's hooks to the patcher, which knows only of files, addresses and processes. */
#pragma once

#include "backend/backend.h"
#include "backend/patch/patch.h"
#include "backend/trap/stack_habits.h"
#include "base/table.h"

/* The owner sets the first two members, and zeroes the rest. */
struct patching {
	const struct backend_setup *setup;
	struct stack_habits *habits; /* which the patcher's thread keeps up to date */
	struct watch *watch;
	struct table files; /* a patch_file for each module with a hook in user code */
	struct patch_files listed;
	struct patcher *patcher;
};

/* Why no probe can jump in these targets; NULL if some may. */
const char *patching_obstacle(const struct patching *patching);

/* Why a probe that jumps may make no system call there; or NULL. */
const char *patching_call_obstacle(const struct patching *patching);

struct hook_site {
	const struct hook *hook;
	bool jumps; /* else it is a trap, which is to be left alone */
	uint64_t cookie;
	const char *obstacle; /* set for one that is to jump, and cannot */
};

struct hook_sites {
	VECTOR_OF(struct hook_site);
};

/* Each call replaces the last. */
void patching_place(struct patching *patching, struct hook_sites *sites);

/* The last address that a trap may slide to, and leave room for the jumps that have been placed. */
uint64_t patching_slide_limit(const struct patching *patching, const struct hook *hook);

/* `command` is held before its exec, or is 0. */
MUST_CHECK struct error *patching_attach(struct patching *patching,
					 const struct native_image *image,
					 struct native_memory *memory, struct watch *watch,
					 int32_t command);

void patching_withdraw(struct patching *patching, const struct hook *hook);

/* Why some hits of a hook may have been missed; or NULL. */
const char *patching_gap(const struct patching *patching, const struct hook *hook);

void patching_close(struct patching *patching);
