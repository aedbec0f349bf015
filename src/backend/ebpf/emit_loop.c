#include "backend/ebpf/emit_loop.h"

#include "backend/ebpf/emit_capture.h"
#include "backend/ebpf/emit_read.h"
#include "backend/ebpf/emit_tree.h"
#include "backend/ebpf/tables.h"

enum {
	SCOPE_LIMIT = 2048, /* in a routine; the loops of a damaged plan could multiply */
	CALLBACK_WALKS = 6, /* a guess at the verifier's work */
	/* A loop's first slots are a loop_outcome, but for its last word. */
	OUTCOME_SIZE = offsetof(struct loop_outcome, has_ended),
};

/* What a callback cannot be handed in registers. The outermost loop keeps it. */
struct saved_registers {
	uint64_t context, call, workspace;
};

struct scope {
	struct scope *outer;
	const struct expr *declarations;
	size_t size;
	int slots, variables;
	size_t declared; /* how many of the variables have a value yet */

	bool is_running; /* the code is that of its callback */
	uint64_t turns;	 /* how often that code can run: for an element, only as many as fit */
	const struct layout *layout; /* of a CAPTURE_LOOP; else NULL */
	const struct layout *apart;  /* the capture that is all of its one turn; else NULL */
	int saved;		     /* its saved_registers; 0 unless it is the outermost */
	bool needs_call;
};

#define OUTCOME(scope, member) ((scope)->slots + (int)offsetof(struct loop_outcome, member))
#define SAVED(scope, member) ((scope)->saved + (int)offsetof(struct saved_registers, member))

static bool note_loop(void *found, const struct expr *node)
{
	*(bool *)found |= node->kind == EXPR_ASSIGN;
	return !*(bool *)found;
}

bool plan_has_loops(const struct trace_plan *plan)
{
	bool found = false;

	FOR_EACH(hook, &plan->hooks)
		FOR_EACH(step, &(*hook)->steps) {
			step_visit(step, note_loop, &found);
			found |= step->is_off_thread != NULL;
		}
	FOR_EACH(enclosure, &plan->enclosures)
		found |= (*enclosure)->search != NULL;
	return found;
}

/* Variables */

/* 0 if it has none. */
static int slot_in(const struct scope *scope, unsigned number)
{
	size_t position = 0;

	for (ASSIGNMENTS(each, scope->declarations)) {
		if (each->number == number && position < scope->declared)
			return scope->variables + (int)position * WORD;
		position++;
	}
	return 0;
}

void emit_variable(struct emitter *emitter, unsigned number, struct label failed)
{
	for (const struct scope *scope = emitter->scope; scope; scope = scope->outer) {
		if (slot_in(scope, number)) {
			asm_load(emitter->code, WORD, R0, FRAME_POINTER, slot_in(scope, number));
			return;
		}
	}
	emit_failure(emitter, LOOP_MISPLACED, failed);
}

void emit_store_hidden(struct assembler *code, int slot, enum bpf_register value)
{
	asm_map_value(code, R2, MAP_CONSTANTS, 0);
	asm_load(code, WORD, R2, R2, 0);
	asm_alu(code, BPF_XOR, R2, value);
	asm_store(code, WORD, FRAME_POINTER, slot, R2);
}

struct search {
	unsigned number;
	bool is_found;
};

static bool look_for_variable(void *closure, const struct expr *node)
{
	struct search *search = closure;

	search->is_found |= node->kind == EXPR_VARIABLE && node->number == search->number;
	return true;
}

static void forget_prefetches_through(struct emitter *emitter, unsigned number)
{
	for (size_t i = 0; i < emitter->prefetch_count; i++) {
		struct prefetch *prefetch = &emitter->prefetches[i];
		struct search search = { .number = number };

		if (prefetch->base)
			expr_visit(prefetch->base, look_for_variable, &search);
		if (search.is_found)
			prefetch->end = prefetch->start;
	}
}

/* Takes the slots, and runs the declarations. False, after a failure, if there is no room. */
static bool open_scope(struct emitter *emitter, struct scope *scope, const struct expr *list,
		       size_t head_size, struct label failed)
{
	scope->outer = emitter->scope;
	scope->declarations = list;
	scope->size = head_size;
	for (ASSIGNMENTS(each, list))
		scope->size += WORD;
	scope->slots =
		scope->size < slots_left(emitter) * WORD ? slots_take(emitter, scope->size) : 0;
	if (!scope->slots || ++emitter->scope_count > SCOPE_LIMIT) {
		slots_release(emitter, scope->slots, scope->size);
		emitter->is_out_of_slots = false;
		emitter->oversized_trees++;
		emit_failure(emitter, TREE_TOO_LARGE, failed);
		return false;
	}
	scope->variables = scope->slots + (int)head_size;
	emitter->scope = scope;
	for (ASSIGNMENTS(each, list)) {
		emit_tree(emitter, each->operands[0], failed);
		emit_store_hidden(emitter->code, scope->variables + (int)scope->declared++ * WORD,
				  R0);
		forget_prefetches_through(emitter, each->number);
	}
	return true;
}

static void close_scope(struct emitter *emitter, struct scope *scope)
{
	slots_release(emitter, scope->slots, scope->size);
	emitter->scope = scope->outer;
}

void emit_bound_capture(struct emitter *emitter, const struct layout *layout, int64_t cell,
			struct label failed)
{
	const struct expr *list = layout->capture->value;
	struct scope scope = { 0 };

	if (list->kind != EXPR_ASSIGN) {
		emit_failure(emitter, list->kind == EXPR_UNAVAILABLE ? list->text : LOOP_MISPLACED,
			     failed);
	} else if (open_scope(emitter, &scope, list, 0, failed)) {
		emit_captures_at(emitter, &(struct layouts){ layout->children, 1 }, cell);
		close_scope(emitter, &scope);
	}
}

/* A turn */

static void emit_turn(struct emitter *emitter, const struct expr *list, struct label failed)
{
	uint64_t taken_slots = emitter->taken_slots;
	size_t prefetch_count = emitter->prefetch_count;

	emit_prefetch_assignments(emitter, list);
	for (ASSIGNMENTS(each, list)) {
		int slot = slot_in(emitter->scope, each->number);

		emit_tree(emitter, each->operands[0], failed);
		if (!slot)
			emit_failure(emitter, LOOP_MISPLACED, failed);
		emit_store_hidden(emitter->code, slot, R0);
		forget_prefetches_through(emitter, each->number);
	}
	emitter->prefetch_count = prefetch_count;
	emitter->taken_slots = taken_slots;
}

static struct scope *outermost_loop(struct scope *scope)
{
	while (scope && !scope->saved)
		scope = scope->outer;
	return scope;
}

/* Moves WORKSPACE on by the elements that each loop around has found. */
static void emit_find_element(struct emitter *emitter, struct label is_full)
{
	struct assembler *code = emitter->code;

	asm_load(code, WORD, WORKSPACE, FRAME_POINTER,
		 SAVED(outermost_loop(emitter->scope), workspace));
	for (const struct scope *scope = emitter->scope; scope; scope = scope->outer) {
		if (!scope->layout)
			continue;
		asm_load(code, WORD, R0, FRAME_POINTER, OUTCOME(scope, found));
		asm_jump_if_constant(code, BPF_JGE, R0, layout_capacity(scope->layout->capture),
				     is_full);
		asm_alu_constant(code, BPF_MUL, R0, scope->layout->children->size);
		asm_alu(code, BPF_ADD, WORKSPACE, R0);
	}
}

static void emit_count_found(struct assembler *code, const struct scope *scope)
{
	asm_load(code, WORD, R0, FRAME_POINTER, OUTCOME(scope, found));
	asm_alu_constant(code, BPF_ADD, R0, 1);
	emit_store_hidden(code, OUTCOME(scope, found), R0);
}

/* bpf_loop() goes on while its callback gives 0. */
static void emit_callback_body(struct emitter *emitter, const struct expr *node, int64_t cell)
{
	struct assembler *code = emitter->code;
	struct scope *scope = emitter->scope;
	struct label failed = asm_label(code), is_full = asm_label(code);
	struct label again = asm_label(code), stop = asm_label(code);

	if (scope->apart) {
		emit_find_element(emitter, stop);
		emit_captures_at(emitter, &(struct layouts){ (struct layout *)scope->apart, 1 },
				 cell);
		asm_jump(code, stop);
	}
	emit_turn(emitter, node->operands[1], failed);
	asm_load(code, WORD, R0, FRAME_POINTER, scope->variables);
	asm_jump_if_constant(code, BPF_JEQ, R0, LOOP_AGAIN, again);
	if (scope->layout) {
		asm_jump_if_constant(code, BPF_JNE, R0, LOOP_ITEM, stop);
		emit_find_element(emitter, is_full);
		scope->turns = layout_capacity(scope->layout->capture);
		emit_captures_at(emitter, &(struct layouts){ scope->layout->children, 1 }, cell);
		emit_count_found(code, scope);
		asm_jump(code, again);
		asm_place(code, is_full);
		emit_count_found(code, scope);
	}
	asm_jump(code, stop);
	asm_place(code, again);
	asm_return(code, 0);
	asm_place(code, failed);
	emit_store_hidden(code, OUTCOME(scope, failure.value), R0);
	emit_store_hidden(code, OUTCOME(scope, failure.status), R1);
	asm_place(code, stop);
	asm_return(code, 1);
}

static bool mentions(const struct instructions *instructions, enum bpf_register wanted)
{
	FOR_EACH(instruction, instructions)
		if (instruction->dst_reg == wanted || instruction->src_reg == wanted)
			return true;
	return false;
}

uint32_t number_of_callback(struct generator *generator, const struct instructions *code)
{
	size_t bytes = code->count * sizeof(*code->items);
	void **number = table_slot(&generator->callback_numbers, code->items, bytes);

	if (!*number) {
		ARENA_PUSH(generator->arena, &generator->callbacks,
			   (struct instructions){ arena_copy(generator->arena, code->items, bytes),
						  code->count, code->count });
		*number = (void *)(uintptr_t)generator->callbacks.count;
	}
	return (uint32_t)(uintptr_t)*number - 1;
}

/* False if it is too long for its jumps. */
static bool make_callback(struct emitter *emitter, const struct expr *node, int64_t cell,
			  uint32_t *number)
{
	struct scope *outermost = outermost_loop(emitter->scope);
	CLEANUP(assembler_free) struct assembler body = { .saved_r6 = SAVED(outermost, context) };
	CLEANUP(assembler_free) struct assembler whole = { 0 };
	struct assembler *caller = emitter->code;
	size_t cost = emitter->loop_cost;

	emitter->code = &body;
	emit_callback_body(emitter, node, cell);
	emitter->code = caller;
	if (!assembler_finish(&body))
		return false;
	emitter->loop_cost =
		cost + CALLBACK_WALKS * (body.instructions.count + emitter->loop_cost - cost);
	asm_move(&whole, R6, R2);
	if (mentions(&body.instructions, CALL)) {
		asm_load(&whole, WORD, CALL, R6, SAVED(outermost, call));
		outermost->needs_call = true;
	}
	asm_append(&whole, &body.instructions);
	*number = number_of_callback(emitter->generator, &whole.instructions);
	return true;
}

/* A loop */

static void emit_call_loop(struct assembler *code, uint64_t turns, uint32_t callback)
{
	asm_set(code, R1, turns);
	asm_callback(code, R2, callback);
	asm_move(code, R3, FRAME_POINTER);
	asm_set(code, R4, 0);
	asm_call(code, BPF_FUNC_loop);
}

uint32_t emit_plain_callback(struct emitter *emitter,
			     void (*emit_body)(struct emitter *emitter, int slots), int slots,
			     enum bpf_register frame)
{
	CLEANUP(assembler_free) struct assembler body = { .saved_r6 = slots };
	CLEANUP(assembler_free) struct assembler whole = { 0 };
	struct assembler *caller = emitter->code;

	emitter->code = &body;
	emit_body(emitter, slots);
	emitter->code = caller;
	assembler_finish(&body); /* it is short */
	emitter->loop_cost += CALLBACK_WALKS * body.instructions.count;
	asm_move(&whole, R6, frame);
	asm_append(&whole, &body.instructions);
	return number_of_callback(emitter->generator, &whole.instructions);
}

void emit_repeat(struct emitter *emitter, uint32_t turns,
		 void (*emit_one_turn)(struct emitter *emitter, int slots), int slots)
{
	emit_call_loop(emitter->code, turns,
		       emit_plain_callback(emitter, emit_one_turn, slots, R2));
}

static bool is_within_limits(const struct scope *scope)
{
	uint64_t work = scope->turns;
	unsigned depth = 1;

	for (scope = scope->outer; scope && work <= LOOP_WORK_LIMIT; scope = scope->outer) {
		depth += scope->is_running;
		work *= scope->is_running ? MAX(scope->turns, 1) : 1;
	}
	return depth <= LOOP_NESTING_LIMIT && work <= LOOP_WORK_LIMIT;
}

static void emit_run(struct emitter *emitter, const struct expr *node, int64_t cell,
		     struct label failed)
{
	struct assembler *code = emitter->code;
	struct scope *scope = emitter->scope;
	struct label done = asm_label(code);
	uint32_t callback;

	scope->turns = node->constant;
	scope->is_running = true;
	if (!is_within_limits(scope) || !make_callback(emitter, node, cell, &callback)) {
		emitter->oversized_trees++;
		emit_failure(emitter, TREE_TOO_LARGE, failed);
		return;
	}
	if (scope->saved)
		asm_store(code, WORD, FRAME_POINTER, SAVED(scope, context), CONTEXT);
	if (scope->saved && scope->needs_call)
		asm_store(code, WORD, FRAME_POINTER, SAVED(scope, call), CALL);
	if (scope->saved && (scope->layout || scope->apart))
		asm_store(code, WORD, FRAME_POINTER, SAVED(scope, workspace), WORKSPACE);
	asm_set(code, R0, 0);
	for (int slot = scope->slots; slot < scope->slots + OUTCOME_SIZE; slot += WORD)
		emit_store_hidden(code, slot, R0);
	asm_load(code, WORD, R0, FRAME_POINTER, scope->variables);
	asm_jump_if_constant(code, BPF_JNE, R0, LOOP_AGAIN, done);
	emit_call_loop(code, node->constant, callback);
	asm_place(code, done);
}

/* The scope stays open after the loop has run, unless this gives false. */
static bool emit_whole_loop(struct emitter *emitter, struct scope *scope, const struct expr *node,
			    int64_t cell, struct label failed)
{
	bool is_outermost = !outermost_loop(emitter->scope);
	size_t head_size = OUTCOME_SIZE + (is_outermost ? sizeof(struct saved_registers) : 0);

	if (node->kind != EXPR_LOOP || !emitter->generator->has_loops) {
		emit_failure(emitter, node->kind == EXPR_UNAVAILABLE ? node->text : LOOP_MISPLACED,
			     failed);
		return false;
	}
	if (emitter->code->is_unreachable ||
	    !open_scope(emitter, scope, node->operands[0], head_size, failed))
		return false;
	scope->saved = is_outermost ? scope->slots + OUTCOME_SIZE : 0;
	emit_run(emitter, node, cell, failed);
	scope->is_running = false;
	scope->saved = 0;
	return true;
}

void emit_loop_result(struct emitter *emitter, const struct expr *node, struct label failed)
{
	struct assembler *code = emitter->code;
	struct scope scope = { 0 };

	if (!emit_whole_loop(emitter, &scope, node, 0, failed))
		return;
	asm_load(code, WORD, R0, FRAME_POINTER, OUTCOME(&scope, failure.value));
	asm_load(code, WORD, R1, FRAME_POINTER, OUTCOME(&scope, failure.status));
	asm_jump_if_constant(code, BPF_JNE, R1, CELL_PRESENT, failed);
	emit_tree(emitter, node->operands[2], failed);
	close_scope(emitter, &scope);
}

void emit_loop_capture(struct emitter *emitter, const struct layout *layout, int64_t cell,
		       struct label failed)
{
	int64_t outcome = cell + (int64_t)sizeof(struct cell);
	struct assembler *code = emitter->code;
	struct scope scope = { .layout = layout };

	if (!emit_whole_loop(emitter, &scope, layout->capture->value, cell, failed))
		return;
	emit_copy(emitter, WORKSPACE, outcome, FRAME_POINTER, scope.slots, OUTCOME_SIZE);
	asm_load(code, WORD, R0, FRAME_POINTER, scope.variables);
	asm_alu_constant(code, BPF_DIV, R0, LOOP_END);
	asm_store(code, WORD, WORKSPACE,
		  outcome + (int64_t)offsetof(struct loop_outcome, has_ended), R0);
	close_scope(emitter, &scope);
}

void emit_capture_apart(struct emitter *emitter, const struct layout *layout, struct label failed)
{
	static const struct expr zero = { EXPR_CONSTANT, .depth = 1 };
	static const struct expr signal = { EXPR_ASSIGN, { &zero }, .number = UINT32_MAX };
	static const struct expr once = { EXPR_LOOP, { &signal, &signal, &zero }, .constant = 1 };
	struct scope scope = { .apart = layout };

	if (emit_whole_loop(emitter, &scope, &once, 0, failed))
		close_scope(emitter, &scope);
}

/* Those that are appended are searched in turn, for the loops in them. */
void link_callbacks(struct generator *generator, struct assembler *code, struct program *program)
{
	AUTO_TABLE struct table starts = { 0 };

	for (size_t i = 0; generator->callbacks.count && i < code->instructions.count; i++) {
		uint32_t number = (uint32_t)code->instructions.items[i].imm;
		void **start;

		if (!instruction_loads_callback(&code->instructions.items[i]))
			continue;
		start = table_slot_number(&starts, number);
		if (!*start) {
			*start = (void *)(uintptr_t)code->instructions.count;
			ARENA_PUSH(generator->arena, &program->callbacks,
				   (uint32_t)code->instructions.count);
			asm_append(code, &generator->callbacks.items[number]);
		}
		code->instructions.items[i].imm = (int32_t)((uintptr_t)*start - i - 1);
	}
}
