/* What the debug info says of the function at a site: who compiled it, how, and its signature. */
#pragma once

#include "code/code.h"
#include "resolve/names/abi.h"
#include "resolve/names/dwarf_frame.h"

struct described_parameter {
	const struct declaration *declaration;
	struct location location;
	const struct place *by_convention; /* for dwarf_entry.c; NULL where there is no telling */
};

struct function_facts {
	enum compiler {
		COMPILER_GCC,
		COMPILER_CLANG,
		COMPILER_OTHER,
	} compiler;
	bool is_optimized;
	bool is_rewritten; /* LLVM says that it changed the signature */
	uint64_t entry;
	struct abi abi; /* with no convention if the function has one of its own */
	struct signature signature;
	VECTOR(struct described_parameter) parameters;

	/* Set by dwarf_entry.c, for a site at the entry. */
	bool is_convention_applied;
	bool is_convention_sure;
	bool is_incomplete; /* the function may have more parameters than it says */
};

/* The frame must have a function. */
struct function_facts *dwarf_function_facts(struct dwarf_frame *frame);

/* Go lists its results among the parameters. */
bool dwarf_function_is_result(const struct dwarf_frame *frame, struct declaration *declaration);

bool dwarf_function_is_exported(const struct dwarf_frame *frame,
				const struct function_facts *facts);

/* Whether the compiler has surely left its parameters and its result as they were written. */
bool dwarf_function_keeps_signature(const struct dwarf_frame *frame,
				    const struct function_facts *facts);

/* Asks the machine code a question from code.h about the registers of a place. */
bool dwarf_function_code_confirms(struct dwarf_frame *frame, const struct function_facts *facts,
				  const struct place *place,
				  bool (*question)(struct code *, uint64_t));
