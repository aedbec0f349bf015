/*
 * A running process, through /proc. Ids are those of our own pid namespace, even where /proc
 * belongs to an outer one and numbers its folders differently.
 */
#pragma once

#include "base/vector.h"

/* A file such as "maps", of a thread of the process that still has its memory. Free it. */
char *process_path(int32_t pid, const char *file);

/* That thread: the first, unless it has ended before the others. 0 if the process has ended. */
int32_t process_living_thread(int32_t pid);

/* The inode of its executable; 0 if it has none, or that cannot be told. */
uint64_t process_program_inode(int32_t pid);

/* The process that has this thread; 0 if there is none. */
int32_t process_of_thread(int32_t tid);

/* These append to a heap vector. */
void process_list_threads(int32_t pid, struct pids *tids);
void process_list_children(int32_t pid, struct pids *children);
void process_list_all(struct pids *pids);
