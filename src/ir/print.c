#include "ir/print.h"

#include <inttypes.h>

/* A DAG can spell out to an enormous tree, so printing stops after this many bytes. */
enum {
	PRINTED_LIMIT = 2000
};

static const char *const operator_names[] = {
	[EXPR_ADD] = "+",
	[EXPR_SUBTRACT] = "-",
	[EXPR_MULTIPLY] = "*",
	[EXPR_DIVIDE_SIGNED] = "s/",
	[EXPR_DIVIDE_UNSIGNED] = "/",
	[EXPR_REMAINDER_SIGNED] = "s%",
	[EXPR_REMAINDER_UNSIGNED] = "%",
	[EXPR_AND] = "&",
	[EXPR_OR] = "|",
	[EXPR_XOR] = "^",
	[EXPR_SHIFT_LEFT] = "<<",
	[EXPR_SHIFT_RIGHT_SIGNED] = "s>>",
	[EXPR_SHIFT_RIGHT_UNSIGNED] = ">>",
	[EXPR_EQUAL] = "==",
	[EXPR_NOT_EQUAL] = "!=",
	[EXPR_LESS_SIGNED] = "s<",
	[EXPR_LESS_UNSIGNED] = "<",
	[EXPR_LESS_EQUAL_SIGNED] = "s<=",
	[EXPR_LESS_EQUAL_UNSIGNED] = "<=",
};

static const char *const context_names[] = {
	[CONTEXT_PID] = "$pid",
	[CONTEXT_TID] = "$tid",
	[CONTEXT_PARENT_PID] = "$ppid",
	[CONTEXT_UID] = "$uid",
	[CONTEXT_CGROUP] = "$cgroup",
	[CONTEXT_KERNEL_TASK] = "current",
	[CONTEXT_CPU] = "$cpu",
	[CONTEXT_TIME] = "$time",
	[CONTEXT_COMM_LOW] = "$comm_low",
	[CONTEXT_COMM_HIGH] = "$comm_high",
	[CONTEXT_THREAD_POINTER] = "$thread_pointer",
	[CONTEXT_TASK] = "$task",
	[CONTEXT_CODE_START] = "$code_start",
	[CONTEXT_CODE_END] = "$code_end",
	[CONTEXT_DATA_END] = "$data_end",
	[CONTEXT_STACK_START] = "$stack_start",
	[CONTEXT_OFF_STACK] = "$off_stack",
	[CONTEXT_RUN_TIME] = "$run_time",
};

static const char *const space_names[] = {
	[SPACE_USER] = "user",
	[SPACE_KERNEL] = "kernel",
	[SPACE_RECORD] = "record",
};

/* Prints what stands before the operands, and returns what stands between them. */
static const char *print_head(struct text *text, const struct expr *expr, const struct arch *arch)
{
	const struct arch_register *named;

	switch (expr->kind) {
	case EXPR_CONSTANT:
		text_add_signed(text, (int64_t)expr->constant);
		break;
	case EXPR_REGISTER:
		named = arch_register_by_number(arch, expr->number);
		text_format(text, "%%%s", named ? named->name : "?");
		break;
	case EXPR_VECTOR:
		text_format(text, "%%vector%u.%u", expr->number / 2, expr->number % 2);
		break;
	case EXPR_WITHIN:
		text_format(text, "within%" PRIu64, expr->constant);
		break;
	case EXPR_SAVED:
		text_format(text, "saved%" PRIu32 ".%" PRIu32, expr_saved_call(expr),
			    expr_saved_index(expr));
		break;
	case EXPR_KERNEL_ADDRESS:
		if (expr->binary)
			text_format(text, "file%u!", expr->binary);
		text_add(text, expr->in_whole_kernel ? "kernel!" : "");
		__attribute__((fallthrough));
	case EXPR_ADDRESS:
		text_format(text, "@0x%" PRIx64, expr->constant);
		break;
	case EXPR_CONTEXT:
		text_add(text, context_names[expr->context]);
		break;
	case EXPR_UNAVAILABLE:
		text_format(text, "<%s>", expr->text);
		break;
	case EXPR_LOAD:
		text_format(text, "%s%u", space_names[expr->space], expr->size * 8);
		break;
	case EXPR_EXTEND:
		text_format(text, "%c%u", expr->is_signed ? 's' : 'u', expr->bits);
		break;
	case EXPR_BINARY:
		return operator_names[expr->operation];
	case EXPR_CONDITIONAL:
		text_add(text, "if");
		break;
	case EXPR_NOW:
		text_add(text, "now");
		break;
	case EXPR_ENTRY:
		text_add(text, "entry");
		break;
	case EXPR_OTHERWISE:
		return "or else";
	case EXPR_VARIABLE:
		text_format(text, "v%u", expr->number);
		break;
	case EXPR_ASSIGN:
		text_format(text, "v%u=", expr->number);
		break;
	case EXPR_LOOP:
		text_format(text, "loop%" PRIu64, expr->constant);
		break;
	case EXPR_MATCH:
		text_format(text, "%s\"%s\"", expr->is_glob ? "glob" : "equals", expr->text);
		break;
	}
	return NULL;
}

static void print_node(struct text *text, const struct expr *expr, const struct arch *arch,
		       size_t limit)
{
	const char *infix;

	if (text->length > limit) {
		text_add(text, "...");
		return;
	}
	infix = print_head(text, expr, arch);
	for (size_t i = 0; i < ARRAY_LENGTH(expr->operands) && expr->operands[i]; i++) {
		if (i > 0 && infix)
			text_format(text, " %s ", infix);
		else
			text_add(text, i > 0 ? ", " : "(");
		print_node(text, expr->operands[i], arch, limit);
	}
	if (expr->operands[0])
		text_add_char(text, ')');
}

void expr_print(struct text *text, const struct expr *expr, const struct arch *arch)
{
	print_node(text, expr, arch, text->length + PRINTED_LIMIT);
}
