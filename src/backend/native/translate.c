/* Gathers the functions that the hooks' routines reach, and has the architecture encode them. */
#include "backend/native/runtime.h"

/* A call names its target in 32 bits. Helpers' numbers have neither of the first two. */
enum {
	CALLS_FUNCTION = 1 << 30,
	CALLS_SPECIAL = 1 << 29,
	CALL_KIND_SHIFT = 22,
	CALL_KIND_BITS = 7,
	/* Two more specials, which are no code. */
	GUARD_END = (1 << CALL_KIND_BITS) - 1,
	GUARD_START = GUARD_END - 1,
};

enum {
	MAP_OF_DATA = INT32_MAX, /* as a map's number, all the image's data */
	DATA_REACH = 1 << 28,	 /* of one address; additions go further */
};

void emit_function_call(struct assembler *code, enum function_kind kind, uint32_t argument)
{
	asm_call(code, CALLS_FUNCTION | kind << CALL_KIND_SHIFT | argument);
}

void emit_special(struct assembler *code, enum coder_special special, uint32_t argument)
{
	asm_call(code, CALLS_SPECIAL | special << CALL_KIND_SHIFT | argument);
}

void emit_guard_start(struct assembler *code)
{
	asm_call(code, CALLS_SPECIAL | GUARD_START << CALL_KIND_SHIFT);
}

void emit_guard_end(struct assembler *code)
{
	asm_call(code, CALLS_SPECIAL | GUARD_END << CALL_KIND_SHIFT);
}

void emit_data_address(struct assembler *code, enum bpf_register to, uint64_t offset)
{
	asm_map_value(code, to, MAP_OF_DATA, offset % DATA_REACH);
	for (offset -= offset % DATA_REACH; offset > 0; offset -= MIN(offset, 4 * DATA_REACH))
		asm_alu_constant(code, BPF_ADD, to, MIN(offset, 4 * DATA_REACH));
}

void emit_data_load(struct assembler *code, enum bpf_register to, uint64_t offset)
{
	emit_data_address(code, to, offset);
	asm_load(code, WORD, to, to, 0);
}

/* A jump, a call or an address that ends at `end`, and has yet to be aimed. */
struct reference {
	size_t end;
	uint64_t
		target; /* the index of an instruction or of a function, or an offset in the data */
};

struct references {
	VECTOR_OF(struct reference);
};

struct function {
	enum function_kind kind;
	uint32_t argument;
	size_t start;
};

struct translator {
	const struct compilation *compilation;
	const struct coder *coder;
	struct runtime runtime;
	struct coder_output out;
	VECTOR(const struct instructions *) routines;
	VECTOR(struct function) functions;
	struct table function_indexes; /* from 1, by the number in a call */
	struct references calls, addresses;
	struct ranges guarded;
	bool reads_directly, is_too_large;

	/* Of the function that is being encoded. */
	bool saves_registers;
	uint32_t map, callback; /* the last that were named, which the next helper is for */
};

static void translator_free(struct translator *translator)
{
	text_free(&translator->out.code);
	vector_free(&translator->routines);
	vector_free(&translator->functions);
	table_free(&translator->function_indexes);
	vector_free(&translator->calls);
	vector_free(&translator->guarded);
	vector_free(&translator->addresses);
}

static void refer(struct translator *translator, struct references *references, uint64_t target)
{
	VECTOR_PUSH(references, (struct reference){ translator->out.code.length, target });
}

static void aim(struct translator *translator, size_t end, uint64_t target)
{
	translator->is_too_large |= !translator->coder->aim(&translator->out, end, target);
}

static void encode_special(struct translator *translator, unsigned kind, uint32_t argument)
{
	struct ranges *guarded = &translator->guarded;

	if (kind == GUARD_START)
		VECTOR_PUSH(guarded, (struct range){ .start = translator->out.code.length });
	else if (kind == GUARD_END)
		guarded->items[guarded->count - 1].end = translator->out.code.length;
	else
		translator->coder->special(&translator->out, kind, argument);
}

static void encode_call(struct translator *translator, uint32_t number)
{
	unsigned kind = (unsigned)zero_extend(number >> CALL_KIND_SHIFT, CALL_KIND_BITS);
	uint32_t argument = (uint32_t)zero_extend(number, CALL_KIND_SHIFT);
	void **index;

	if (number & CALLS_SPECIAL) {
		encode_special(translator, kind, argument);
		return;
	}
	translator->reads_directly |= kind == FUNCTION_READ_DIRECTLY;
	index = table_slot_number(&translator->function_indexes, number);
	if (!*index) {
		VECTOR_PUSH(&translator->functions, (struct function){ kind, argument, 0 });
		*index = (void *)(uintptr_t)translator->functions.count;
	}
	translator->coder->special(&translator->out, CODER_CALL, 0);
	refer(translator, &translator->calls, (uintptr_t)*index - 1);
}

/* What does a helper's work. It has no jump. needs.c refuses the helpers that are not here. */
static void expand_helper(const struct translator *translator, struct assembler *code, int helper)
{
	static const enum function_kind functions[HELPER_END] = {
		[BPF_FUNC_ktime_get_ns] = FUNCTION_CLOCK,
		[BPF_FUNC_get_smp_processor_id] = FUNCTION_CPU,
		[BPF_FUNC_get_current_comm] = FUNCTION_COMM,
		[BPF_FUNC_probe_read_user] = FUNCTION_READ_STACK,
		[BPF_FUNC_probe_read_user_str] = FUNCTION_READ_STRING,
		[BPF_FUNC_ringbuf_reserve] = FUNCTION_RESERVE,
		[HELPER_READ_ANYWHERE] = FUNCTION_READ,
		[HELPER_READ_OWN_DATA] = FUNCTION_READ_OWN_DATA,
		[HELPER_COPY] = FUNCTION_COPY,
		[HELPER_OFF_STACK] = FUNCTION_OFF_STACK,
	};

	switch (helper) {
	case BPF_FUNC_map_lookup_elem:
		emit_function_call(code, FUNCTION_LOOKUP, translator->map);
		break;
	case BPF_FUNC_map_update_elem:
		emit_function_call(code, FUNCTION_UPDATE, translator->map);
		break;
	case BPF_FUNC_map_delete_elem:
		emit_function_call(code, FUNCTION_DELETE, translator->map);
		break;
	case BPF_FUNC_loop:
		emit_function_call(code, FUNCTION_LOOP, translator->callback);
		break;
	case BPF_FUNC_get_current_pid_tgid:
		asm_load(code, WORD, R0, FRAME_POINTER, HIT(thread));
		asm_load(code, WORD, R0, R0, THREAD(ids));
		break;
	case HELPER_THREAD_POINTER:
		emit_special(code, CODER_THREAD_POINTER, 0);
		break;
	case BPF_FUNC_ringbuf_query: /* only to choose whether to wake the reader */
		asm_set(code, R0, 0);
		break;
	case BPF_FUNC_ringbuf_submit:
		emit_finish_record(code, RECORD_SUBMITTED);
		break;
	case BPF_FUNC_ringbuf_discard:
		emit_finish_record(code, RECORD_DISCARDED);
		break;
	default:
		emit_function_call(code, functions[helper], 0);
	}
}

static void expand_map_value(const struct translator *translator, struct assembler *code,
			     enum bpf_register to, uint32_t map, uint32_t offset)
{
	if (map == MAP_CONTROL && offset == offsetof(struct control, interval))
		asm_pointer(code, to, LANE, offsetof(struct native_lane, interval));
	else if (map == MAP_CONTROL && offset == offsetof(struct control, interval_leavers))
		asm_pointer(code, to, LANE, offsetof(struct native_lane, interval_leavers));
	else
		emit_data_address(code, to, translator->runtime.layout->maps[map].values + offset);
}

static void encode_all(struct translator *translator, const struct instructions *instructions);

static void encode_wide(struct translator *translator, const struct bpf_insn *instruction,
			struct assembler *expansion)
{
	uint32_t low = (uint32_t)instruction[0].imm, high = (uint32_t)instruction[1].imm;

	if (!instruction->src_reg) {
		translator->coder->constant(&translator->out, instruction->dst_reg,
					    (uint64_t)high << 32 | low);
	} else if (instruction_loads_callback(instruction)) {
		translator->callback = low;
	} else if (instruction->src_reg == BPF_PSEUDO_MAP_FD) {
		translator->map = low;
	} else if (low == MAP_OF_DATA) {
		translator->coder->address(&translator->out, instruction->dst_reg);
		refer(translator, &translator->addresses, high);
	} else {
		expand_map_value(translator, expansion, instruction->dst_reg, low, high);
	}
}

/* True if it is a jump, which is yet to be aimed. */
static bool encode(struct translator *translator, const struct bpf_insn *instruction)
{
	CLEANUP(assembler_free) struct assembler expansion = { 0 };
	bool is_call = instruction->code == (BPF_JMP | BPF_CALL);

	if (instruction->code == (BPF_LD | BPF_DW)) {
		encode_wide(translator, instruction, &expansion);
	} else if (is_call && instruction->imm & (CALLS_FUNCTION | CALLS_SPECIAL)) {
		encode_call(translator, (uint32_t)instruction->imm);
	} else if (is_call) {
		expand_helper(translator, &expansion, instruction->imm);
	} else if (instruction->code == (BPF_JMP | BPF_EXIT)) {
		translator->coder->special(&translator->out, CODER_RETURN,
					   translator->saves_registers);
	} else {
		translator->coder->instruction(&translator->out, instruction);
		return BPF_CLASS(instruction->code) == BPF_JMP;
	}
	encode_all(translator, &expansion.instructions);
	return false;
}

static void encode_all(struct translator *translator, const struct instructions *instructions)
{
	AUTO_VECTOR VECTOR(size_t) starts = { 0 };
	AUTO_VECTOR struct references jumps = { 0 };

	if (!instructions->count)
		return;
	for (size_t i = 0; i < instructions->count; i++) {
		const struct bpf_insn *instruction = &instructions->items[i];

		VECTOR_PUSH(&starts, translator->out.code.length);
		if (instruction->code && encode(translator, instruction)) /* 0 is a second half */
			refer(translator, &jumps, i + 1 + (uint64_t)instruction->off);
	}
	VECTOR_PUSH(&starts, translator->out.code.length);
	FOR_EACH(jump, &jumps)
		aim(translator, jump->end, starts.items[jump->target]);
}

static bool must_save_registers(enum function_kind kind, const struct instructions *instructions)
{
	/* The entry has saved them for the first, and nothing that calls the second needs them. */
	if (kind == FUNCTION_MAIN || kind == FUNCTION_ROUTINE)
		return false;
	FOR_EACH(instruction, instructions)
		if (instruction->dst_reg >= R6 && instruction->dst_reg <= R9)
			return true;
	return false;
}

static void encode_function(struct translator *translator, struct function function)
{
	static void (*const writers[FUNCTION_KIND_COUNT])(const struct runtime *, uint32_t) = {
		[FUNCTION_MAIN] = runtime_main,
		[FUNCTION_DISPATCH] = runtime_dispatch,
		[FUNCTION_LOOP] = runtime_loop,
		[FUNCTION_LOOKOUT] = runtime_lookout,
		[FUNCTION_REQUEST] = runtime_request,
		[FUNCTION_SYSTEM_CALL] = runtime_system_call,
		[FUNCTION_CLOCK] = runtime_clock,
		[FUNCTION_CPU] = runtime_cpu,
		[FUNCTION_COMM] = runtime_comm,
		[FUNCTION_THREAD] = runtime_thread,
		[FUNCTION_ASK_THREAD] = runtime_ask_thread,
		[FUNCTION_COPY] = runtime_copy,
		[FUNCTION_ZERO] = runtime_zero,
		[FUNCTION_READ_DIRECTLY] = runtime_read_directly,
		[FUNCTION_READ_OWN_DATA] = runtime_read_own_data,
		[FUNCTION_READ_BY_KERNEL] = runtime_read_by_kernel,
		[FUNCTION_READ] = runtime_read,
		[FUNCTION_READ_STACK] = runtime_read_stack,
		[FUNCTION_OFF_STACK] = runtime_off_stack,
		[FUNCTION_READ_STRING] = runtime_read_string,
		[FUNCTION_RESERVE] = runtime_reserve,
		[FUNCTION_LOOKUP] = runtime_lookup,
		[FUNCTION_UPDATE] = runtime_update,
		[FUNCTION_DELETE] = runtime_delete,
	};
	CLEANUP(assembler_free) struct assembler code = { 0 };
	struct runtime runtime = translator->runtime;

	runtime.code = &code;
	if (function.kind == FUNCTION_ROUTINE) {
		asm_append(&code, translator->routines.items[function.argument]);
		asm_exit(&code);
	} else if (function.kind == FUNCTION_CALLBACK) {
		asm_append(&code, &translator->compilation->callbacks[function.argument]);
	} else {
		writers[function.kind](&runtime, function.argument);
	}
	translator->is_too_large |= !assembler_finish(&code);
	translator->saves_registers = must_save_registers(function.kind, &code.instructions);
	translator->coder->special(&translator->out, CODER_ENTER, translator->saves_registers);
	encode_all(translator, &code.instructions);
}

/* Numbers the routines of the hooks that can be translated, and gives each hook its cookie. */
static void choose_routines(struct translator *translator, uint64_t *cookies)
{
	const struct compilation *compilation = translator->compilation;
	AUTO_TABLE struct table known = { 0 }; /* by a routine, its part of a cookie, plus 1 */

	FOR_EACH(program, &compilation->programs) {
		FOR_EACH(attachment, &program->attachments) {
			void **part = table_slot_number(&known, (uintptr_t)attachment->routine);

			if (!*part && native_needs_of(compilation, attachment).obstacle)
				continue;
			if (!*part) {
				uint64_t needs_thread =
					routine_needs_thread(compilation, attachment->routine);

				*part = (void *)(uintptr_t)(needs_thread << COOKIE_NEEDS_THREAD |
							    translator->routines.count
								    << COOKIE_FIELD_BITS |
							    1);
				VECTOR_PUSH(&translator->routines, attachment->routine);
			}
			translator->is_too_large |=
				attachment->base_id >> (63 - COOKIE_BASE_ID_SHIFT);
			cookies[attachment_index(attachment)] =
				(uint64_t)attachment->base_id << COOKIE_BASE_ID_SHIFT |
				((uintptr_t)*part - 1) | attachment_index(attachment);
		}
	}
	translator->runtime.routine_count = translator->routines.count;
}

static struct bytes keep(struct arena *arena, const struct text *text)
{
	return (struct bytes){ arena_copy(arena, text->data, text->length), text->length };
}

struct error *native_translate(struct arena *arena, const struct compilation *compilation,
			       const struct native_options *options, struct native_image *image)
{
	struct native_layout *layout = ARENA_NEW(arena, struct native_layout);
	uint64_t *cookies =
		ARENA_ARRAY(arena, uint64_t, compilation->maps.items[MAP_HOOKS].entries);
	const struct arch *arch = arch_host();
	CLEANUP(translator_free)
	struct translator translator = { compilation, arch->coder,
					 .runtime = { layout, options, .arch = arch } };
	AUTO_TEXT struct text rules = { 0 };
	uint64_t data;

	if (!arch->coder)
		return error_failure("there are no jump probes for %s", arch->name);
	TRY(native_lay_out(arena, compilation, layout));
	choose_routines(&translator, cookies);
	translator.out.features = arch->coder->host_features();
	arch->coder->entry(&translator.out, FRAME_BYTES, &rules);
	VECTOR_PUSH(&translator.functions, (struct function){ .kind = FUNCTION_MAIN });
	for (size_t i = 0; i < translator.functions.count; i++) {
		translator.functions.items[i].start = translator.out.code.length;
		encode_function(&translator, translator.functions.items[i]);
	}
	data = align_up(translator.out.code.length, NATIVE_ALIGNMENT);
	FOR_EACH(call, &translator.calls)
		aim(&translator, call->end, translator.functions.items[call->target].start);
	FOR_EACH(address, &translator.addresses)
		aim(&translator, address->end, data + address->target);
	if (translator.is_too_large)
		return error_hint(error_usage("the probes are too many to jump"),
				  "name fewer of them, or leave out --jump");
	*image = (struct native_image){
		.compilation = compilation,
		.code = keep(arena, &translator.out.code),
		.settings = { data, data + layout->process },
		.threads = { data + layout->process, data + layout->header },
		.shared = { data + layout->header, data + layout->size },
		.frame_rules = keep(arena, &rules),
		.alive = data + layout->header + offsetof(struct native_header, alive),
		.reads_directly = translator.reads_directly,
		.cookies = cookies,
		.layout = layout,
	};
	FOR_EACH(range, &translator.guarded)
		ARENA_PUSH(arena, &image->guarded, *range);
	return NULL;
}
