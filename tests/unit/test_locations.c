/* DWARF expressions that compilers seldom write, damaged ones, and floats against the hardware. */
#include <dwarf.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/dwarf_expression.h"
#include "ir/float.h"
#include "ir/interpret.h"
#include "unit.h"

struct bench {
	struct machine machine;
	struct arena arena;
	struct expr_builder builder;
	struct dwarf_environment environment;
	uint64_t registers[2];
	uint64_t random;
};

static bool read_register(const struct machine *self, unsigned number, uint64_t *value)
{
	*value = CONTAINER_OF(self, struct bench, machine)->registers[number % 2];
	return true;
}

/* A type's offset is its size, plus 16 if it is signed. */
static bool base_type(UNUSED struct dwarf_environment *self, uint64_t offset,
		      struct stack_type *type)
{
	*type = (struct stack_type){ offset & 16 ? STACK_SIGNED : STACK_UNSIGNED,
				     .size = offset & 15 };
	return true;
}

static int set_up(void **state)
{
	struct bench *bench = *state = calloc(1, sizeof(struct bench));

	bench->machine.read_register = read_register;
	bench->builder.arena = &bench->arena;
	bench->environment = (struct dwarf_environment){ .builder = &bench->builder,
							 .arch = arch_from_name("x86_64"),
							 .reference_size = 4,
							 .base_type = base_type };
	bench->random = 1;
	return 0;
}

static int tear_down(void **state)
{
	struct bench *bench = *state;

	expr_builder_free(&bench->builder);
	arena_free(&bench->arena);
	free(bench);
	return 0;
}

static uint64_t next_random(struct bench *bench)
{
	bench->random ^= bench->random << 13;
	bench->random ^= bench->random >> 7;
	return bench->random ^= bench->random << 17;
}

static struct outcome read_location(struct bench *bench, unsigned bits, struct bytes code)
{
	const struct place *place = dwarf_expression_place(&bench->environment, code);

	return expr_interpret(place_read(&bench->builder, place, bits, false), &bench->machine);
}

#define CODE(...) ((struct bytes){ (uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }) })

static void expect(struct bench *bench, uint64_t expected, unsigned bits, struct bytes code)
{
	struct outcome outcome = read_location(bench, bits, code);

	assert_int_equal(outcome.status, OUTCOME_VALUE);
	assert_int_equal(outcome.value, expected);
}

static void expect_reason(struct bench *bench, const char *reason, struct bytes code)
{
	struct outcome outcome = read_location(bench, 64, code);

	assert_int_equal(outcome.status, OUTCOME_UNAVAILABLE);
	assert_non_null(strstr(outcome.reason, reason));
}

TEST(arithmetic_wraps_at_the_targets_width)
{
	struct bench *bench = *state;

	bench->environment.arch = arch_from_name("i386");
	bench->registers[0] = 0xfffffff9;
	expect(bench, 1, 32, CODE(DW_OP_breg0, 10, DW_OP_lit1, DW_OP_shr, DW_OP_stack_value));
	expect(bench, 0xfffffffd, 32,
	       CODE(DW_OP_breg0, 0, DW_OP_lit2, DW_OP_div, DW_OP_stack_value));
	expect(bench, 1, 32, CODE(DW_OP_breg0, 0, DW_OP_lit0, DW_OP_lt, DW_OP_stack_value));
	expect(bench, 7, 32, CODE(DW_OP_breg0, 0, DW_OP_abs, DW_OP_stack_value));
	expect(bench, 0, 32, CODE(DW_OP_breg0, 0, DW_OP_const1u, 64, DW_OP_shl, DW_OP_stack_value));
}

TEST(typed_operations)
{
	struct bench *bench = *state;

	bench->registers[0] = 0x1f0;
	expect(bench, (uint64_t)-16, 64,
	       CODE(DW_OP_regval_type, 0, 17, DW_OP_convert, 24, DW_OP_stack_value));
	expect(bench, 0x78, 8,
	       CODE(DW_OP_regval_type, 0, 1, DW_OP_const_type, 1, 1, 2, DW_OP_div,
		    DW_OP_stack_value));
	expect_reason(bench, "vector", CODE(DW_OP_regval_type, 17, 8, DW_OP_stack_value));
}

TEST(the_stack_is_rearranged)
{
	expect(*state, 0x312, 64,
	       CODE(DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot, DW_OP_swap, DW_OP_lit4,
		    DW_OP_shl, DW_OP_plus, DW_OP_over, DW_OP_lit8, DW_OP_shl, DW_OP_plus,
		    DW_OP_pick, 0, DW_OP_drop, DW_OP_stack_value));
}

TEST(pieces_and_bit_pieces)
{
	struct bench *bench = *state;

	bench->registers[0] = 0xabcd;
	expect(bench, 0x12345c, 24,
	       CODE(DW_OP_reg0, DW_OP_bit_piece, 4, 4, DW_OP_lit5, DW_OP_stack_value,
		    DW_OP_bit_piece, 4, 0, DW_OP_implicit_value, 2, 0x34, 0x12, DW_OP_piece, 2));
	expect_reason(bench, "optimized out", CODE(DW_OP_reg0, DW_OP_piece, 4, DW_OP_piece, 4));
}

/* Each round keeps the larger of two values. One path for each outcome would be 2^60. */
TEST(branches_cost_no_more_than_their_length)
{
	struct bench *bench = *state;
	uint8_t code[1024] = { DW_OP_breg0, 0 };
	size_t size = 2;

	for (uint8_t round = 0; round < 60; round++) {
		const uint8_t larger[] = { DW_OP_breg1, round, DW_OP_over, DW_OP_over, DW_OP_gt,
					   DW_OP_bra,	1,     0,	   DW_OP_swap, DW_OP_drop };

		memcpy(code + size, larger, sizeof(larger));
		size += sizeof(larger);
	}
	code[size++] = DW_OP_stack_value;
	bench->registers[0] = 100;
	bench->registers[1] = 40;
	expect(bench, 100, 64, (struct bytes){ code, size });
	bench->registers[1] = 50;
	expect(bench, 109, 64, (struct bytes){ code, size });
}

TEST(loops_and_damage_end_in_a_reason)
{
	struct bench *bench = *state;
	uint8_t code[24];

	expect_reason(bench, "complex", CODE(DW_OP_skip, 0xfd, 0xff));
	expect_reason(bench, "complex", CODE(DW_OP_breg0, 0, DW_OP_bra, 0xfb, 0xff));
	expect_reason(bench, "malformed", CODE(DW_OP_plus));
	expect_reason(bench, "malformed", CODE(DW_OP_const8u, 1));
	expect_reason(bench, "unsupported", CODE(DW_OP_xderef));
	for (int round = 0; round < 20000; round++) {
		for (size_t i = 0; i < sizeof(code); i++)
			code[i] = next_random(bench) % 3 ? next_random(bench) % 0x38
							 : next_random(bench) % 0x40 + 0x70;
		read_location(bench, 64, (struct bytes){ code, sizeof(code) });
	}
}

/* Zeros, subnormals, infinities, ties and near neighbours come far more often than by chance. */
static uint64_t random_double(struct bench *bench, uint64_t other)
{
	static const uint64_t exponents[] = { 0, 1, 873, 896, 1023, 1075, 1150, 2046, 2047 };
	uint64_t bits = next_random(bench), choice = next_random(bench);

	if (choice & 1)
		bits &= UINT64_MAX << (choice >> 8) % 53;
	if (choice & 2)
		return (bits & ~(UINT64_C(0x7ff) << 52)) |
		       exponents[(choice >> 16) % ARRAY_LENGTH(exponents)] << 52;
	return choice & 4 ? other ^ bits >> (choice >> 24) % 64 ^ choice >> 63 << 63 : bits;
}

union real {
	double wide;
	float narrow;
	uint64_t bits;
};

static void expect_float(struct bench *bench, const struct expr *tree, double expected,
			 unsigned size)
{
	union real got = { .bits = expr_interpret(tree, &bench->machine).value };
	union real wanted = { .bits = 0 };

	if (size == 4)
		wanted.narrow = (float)expected;
	else
		wanted.wide = expected;
	if (isnan(expected))
		assert_true(isnan(size == 4 ? got.narrow : got.wide));
	else
		assert_int_equal(got.bits, wanted.bits);
}

/* A double has room enough that rounding a float's result twice changes nothing. */
static void check_operators(struct bench *bench, double a, double b, unsigned size)
{
	struct expr_builder *builder = &bench->builder;
	const struct expr *left = expr_register(builder, 0), *right = expr_register(builder, 1);
	const double results[] = { a + b, a - b, a * b, a / b, a == b, a != b, a < b, a <= b };

	for (enum float_operator operation = 0; operation < ARRAY_LENGTH(results); operation++) {
		const struct expr *tree = float_binary(builder, operation, left, right, size);

		if (operation >= FLOAT_EQUAL)
			tree = float_from_integer(builder, tree, false, size);
		expect_float(bench, tree, results[operation], size);
	}
	expect_float(bench, float_resize(builder, left, size, 12 - size), a, 12 - size);
	if (a > -0x1p63 && a < 0x1p63)
		assert_int_equal(expr_interpret(float_to_integer(builder, left, size, 64, true),
						&bench->machine)
					 .value,
				 (int64_t)a);
}

TEST(floats_agree_with_the_hardware)
{
	struct bench *bench = *state;
	const struct expr *integer = expr_register(&bench->builder, 0);

	for (int round = 0; round < 2000; round++) {
		union real a = { .bits = random_double(bench, 0) };
		union real b = { .bits = random_double(bench, a.bits) };

		bench->registers[0] = a.bits;
		bench->registers[1] = b.bits;
		check_operators(bench, a.wide, b.wide, 8);
		expect_float(bench, float_from_integer(&bench->builder, integer, false, 8),
			     (double)a.bits, 8);
		expect_float(bench, float_from_integer(&bench->builder, integer, true, 4),
			     (float)(int64_t)a.bits, 4);
		a.narrow = (float)a.wide;
		b.narrow = (float)b.wide;
		bench->registers[0] = (uint32_t)a.bits;
		bench->registers[1] = (uint32_t)b.bits;
		check_operators(bench, a.narrow, b.narrow, 4);
	}
}

/* Go's results are pieces, of which a string or a slice is pieces again. */
TEST(registers_are_found_in_pieces_of_pieces)
{
	struct expr_builder *builder = &((struct bench *)*state)->builder;
	const struct piece inner[] = { { place_value(builder, expr_register(builder, 0), 64), 64 },
				       { place_value(builder, expr_register(builder, 3), 64),
					 64 } };
	const struct piece outer[] = { { place_pieces(builder, inner, 2), 128 },
				       { place_value(builder, expr_register(builder, 2), 64),
					 64 } };
	uint64_t registers = 0;

	place_visit(place_pieces(builder, outer, 2), expr_note_register, &registers);
	assert_int_equal(registers, 1 << 0 | 1 << 2 | 1 << 3);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(arithmetic_wraps_at_the_targets_width),
		CASE(typed_operations),
		CASE(the_stack_is_rearranged),
		CASE(pieces_and_bit_pieces),
		CASE(registers_are_found_in_pieces_of_pieces),
		CASE(branches_cost_no_more_than_their_length),
		CASE(loops_and_damage_end_in_a_reason),
		CASE(floats_agree_with_the_hardware),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
