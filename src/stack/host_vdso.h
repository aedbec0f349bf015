/* The vdso that this machine's kernel gives to processes. */
#pragma once

#include "object/object.h"

/* For the caller to close. NULL if the kernel runs no process of that architecture. */
struct object *host_vdso_open(const struct arch *arch);
