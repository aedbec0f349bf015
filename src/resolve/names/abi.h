/* Applies a calling convention to a function's types. Whether it keeps to one is not asked here. */
#pragma once

#include "arch/convention.h"
#include "ir/place.h"
#include "types/type.h"

struct signature {
	enum language language;
	VECTOR(const struct type *) parameters;
	const struct type *result; /* in Go, a struct of all the results */
};

struct abi {
	struct expr_builder *builder;
	const struct convention *convention;
	enum address_space space;
};

/*
 * Fills in where each parameter is at the function's first instruction. An entry is NULL where the
 * types do not settle it.
 */
void abi_locate_parameters(const struct abi *abi, const struct signature *signature,
			   const struct place **places);

/* Where the result is just before the function returns. It may depend on EXPR_ENTRY. */
const struct place *abi_locate_result(const struct abi *abi, const struct signature *signature);

/* The `index`th argument, from 0, of a function whose arguments are all words. */
const struct place *abi_locate_word(const struct abi *abi, uint64_t index);
