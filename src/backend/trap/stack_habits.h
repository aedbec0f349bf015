/* Tells the programs what the targets do with their stacks, going by the files that they map. */
#pragma once

#include "backend/ebpf/compile.h"
#include "process/watch.h"
#include "target/target.h"

struct stack_habits {
	struct process_subscriber subscriber;
	volatile struct control *control; /* NULL if no program asks about habits */
	struct table seen_files;	  /* by device, inode and offset */
	struct table changed;		  /* the pids that have mapped code since the last check */
};

/* Subscribes to the watch, which must have no process yet. With NULL, the owner examines them. */
void stack_habits_open(struct stack_habits *habits, const struct target *target,
		       struct watch *watch, const struct trace_plan *plan,
		       volatile struct control *control);

/* Takes in all that a process has mapped, and tells the programs that it has done so. */
void stack_habits_examine(struct stack_habits *habits, int32_t pid);

/* Examines the processes that have changed, or that a program has asked about. */
void stack_habits_check(struct stack_habits *habits);

void stack_habits_close(struct stack_habits *habits);
