/* The state of DWARF's stack machine, which the files of the expression compiler share. */
#pragma once

#include "base/cursor.h"
#include "ir/stack_arithmetic.h"

enum {
	STACK_LIMIT = 64
};

#define MALFORMED_LOCATION "its DWARF location is malformed"
#define COMPLEX_LOCATION "its DWARF location is too complex"

/* What all the copies of a machine share. */
struct stack_run {
	struct dwarf_environment *environment;
	struct expr_builder *builder;
	struct stack_type generic;
	unsigned steps, nesting;
	const char *failure;
	struct pieces pieces;
};

struct stack_state {
	struct stack_run *run;
	struct cursor code;
	struct stack_entry stack[STACK_LIMIT];
	size_t depth;
	const struct place *place; /* set by an operation that ends a location */
	bool is_forked;
	bool lacks_load; /* this piece computes with an offset from the spill base */
};

/* Only the first reason is kept. */
void stack_fail(struct stack_state *state, const char *reason);
/* NULL stands for something that the environment does not know. */
void stack_push_typed(struct stack_state *state, const struct expr *value, struct stack_type type);
void stack_push(struct stack_state *state, const struct expr *value);
/* On an empty stack these fail the run, and give a zero. */
struct stack_entry stack_pop(struct stack_state *state);
const struct expr *stack_pop_address(struct stack_state *state);
const struct expr *stack_read_register(struct stack_state *state, uint64_t number);
/* Reads a reference to a variable's DIE from the code. */
const struct place *stack_read_variable(struct stack_state *state);

/* Reads its own operands from the code. */
typedef void stack_operation(struct stack_state *state, uint8_t opcode);
/* By opcode: those that only push, pop and compute. The others are NULL. */
extern stack_operation *const stack_value_operations[256];
