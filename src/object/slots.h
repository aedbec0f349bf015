/* The words of a module, mostly in its GOT, that the loader fills in. */
#pragma once

#include "object/object.h"

enum slot_kind {
	SLOT_ADDRESS,	     /* of a variable or a function */
	SLOT_CALL,	     /* the same for the PLT; it may be bound only at the first call */
	SLOT_CHOICE,	     /* what the IFUNC resolver at `value` returned */
	SLOT_TLS_OFFSET,     /* from the thread pointer */
	SLOT_TLS_MODULE,     /* a module's number; the next word is an offset in its block */
	SLOT_TLS_DESCRIPTOR, /* a function that gives the offset; the next word is its argument */
};

struct slot {
	enum slot_kind kind;
	uint64_t address;
	const char *name; /* NULL if it is for something of the module's own */
	bool is_defined;  /* the module has that symbol too */
	uint64_t value;	  /* the symbol's, where it is defined, plus the addend */
	int64_t addend;
};

struct slots {
	VECTOR_OF(struct slot);
};

const struct slots *object_slots(struct object *object);

/* These give NULL where there is none. */
const struct slot *object_slot_named(struct object *object, enum slot_kind kind, const char *name);
const struct slot *object_slot_at(struct object *object, uint64_t address);
