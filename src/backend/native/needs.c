/* What a routine would ask of an image: whether that has it, and at what cost. */
#include "backend/native/runtime.h"

enum {
	TYPICAL_TURNS = 4, /* of a loop, for the cost of its reads */
};

#define IN_THE_KERNEL "it needs what only the kernel knows"

struct survey {
	const struct compilation *compilation;
	struct native_needs needs;
	bool needs_thread;
	unsigned map; /* the last that was named */
};

/* Any member will do, since a routine that follows one has an obstacle. */
static bool find_any_member(UNUSED struct bpf_environment *self, UNUSED const char *type,
			    UNUSED const char *path, uint32_t *offset)
{
	*offset = 0;
	return true;
}

void native_environment(struct bpf_environment *environment)
{
	*environment = (struct bpf_environment){ .kernel = arch_host(),
						 .find_member = find_any_member,
						 .in_process = true };
}

static bool has_map(const struct survey *survey, int helper)
{
	const struct map_description *map = &survey->compilation->maps.items[survey->map];

	if (!map->entries || survey->map == MAP_LAST_LINKS || survey->map == MAP_TARGETS)
		return false;
	if (helper == BPF_FUNC_ringbuf_reserve)
		return survey->map == MAP_EVENTS;
	if (map_is_hash(map))
		return map->key_size % WORD == 0;
	return helper == BPF_FUNC_map_lookup_elem &&
	       (map->type == BPF_MAP_TYPE_ARRAY || survey->map == MAP_COUNTERS);
}

static void survey_helper(struct survey *survey, int helper, unsigned weight)
{
	struct native_needs *needs = &survey->needs;

	switch (helper) {
	case BPF_FUNC_ringbuf_reserve:
	case BPF_FUNC_map_lookup_elem:
	case BPF_FUNC_map_update_elem:
	case BPF_FUNC_map_delete_elem:
		survey->needs_thread |= helper == BPF_FUNC_ringbuf_reserve;
		if (!has_map(survey, helper))
			needs->obstacle = IN_THE_KERNEL;
		break;
	case BPF_FUNC_get_current_pid_tgid:
	case BPF_FUNC_get_current_comm:
	case HELPER_OFF_STACK:
		survey->needs_thread = true;
		break;
	case BPF_FUNC_get_smp_processor_id:
		needs->calls_kernel |= !arch_host()->coder->knows_cpu;
		break;
	case HELPER_READ_ANYWHERE:
	case BPF_FUNC_probe_read_user_str:
		needs->kernel_reads += weight;
		needs->calls_kernel = true;
		break;
	case BPF_FUNC_probe_read_user:
		needs->calls_kernel = true;
		break;
	case BPF_FUNC_ktime_get_ns:
	case BPF_FUNC_loop:
	case BPF_FUNC_ringbuf_query:
	case BPF_FUNC_ringbuf_submit:
	case BPF_FUNC_ringbuf_discard:
	case HELPER_READ_OWN_DATA:
	case HELPER_COPY:
	case HELPER_THREAD_POINTER:
		break;
	case BPF_FUNC_probe_write_user:
		needs->obstacle = "it must raise a marker's semaphore";
		break;
	default:
		needs->obstacle = needs->obstacle ?: IN_THE_KERNEL;
	}
}

/* The generator's assembler writes no others, but for more atomic operations. */
static bool is_encodable(const struct bpf_insn *instruction)
{
	if (BPF_CLASS(instruction->code) == BPF_STX && BPF_MODE(instruction->code) == BPF_ATOMIC)
		return !(instruction->imm & BPF_FETCH) || instruction->imm == BPF_XCHG ||
		       instruction->imm == BPF_CMPXCHG || instruction->imm == (BPF_ADD | BPF_FETCH);
	return BPF_CLASS(instruction->code) != BPF_ALU && BPF_CLASS(instruction->code) != BPF_JMP32;
}

static void survey_code(struct survey *survey, const struct instructions *code, unsigned weight)
{
	FOR_EACH(instruction, code) {
		bool is_call = instruction->code == (BPF_JMP | BPF_CALL);

		if (instruction_loads_callback(instruction))
			survey_code(survey, &survey->compilation->callbacks[instruction->imm],
				    weight * TYPICAL_TURNS);
		else if (instruction->code == (BPF_LD | BPF_DW) &&
			 instruction->src_reg == BPF_PSEUDO_MAP_FD)
			survey->map = (unsigned)instruction->imm;
		else if (instruction_calls_handler(instruction))
			survey->needs.obstacle = "it calls a BPF program";
		else if ((is_call && instruction->src_reg) || !is_encodable(instruction))
			survey->needs.obstacle = IN_THE_KERNEL;
		else if (is_call)
			survey_helper(survey, instruction->imm, weight);
	}
}

bool routine_needs_thread(const struct compilation *compilation, const struct instructions *routine)
{
	struct survey survey = { .compilation = compilation };

	survey_code(&survey, routine, 1);
	return survey.needs_thread;
}

struct native_needs native_needs_of(const struct compilation *compilation,
				    const struct attachment *attachment)
{
	const struct arch *arch = arch_host();
	struct survey survey = { .compilation = compilation };

	if (attachment->hook->kind != HOOK_UPROBE)
		return (struct native_needs){ .obstacle =
						      "it is not at an instruction of a program" };
	if (!arch->coder || attachment->hook->binary->arch != arch)
		return (struct native_needs){ .obstacle = "its architecture has no jump probes" };
	if (!arch->coder->reads_thread_pointer())
		return (struct native_needs){ .obstacle =
						      "this processor cannot tell threads apart" };
	survey_code(&survey, attachment->routine, 1);
	survey.needs.calls_kernel |= survey.needs_thread;
	return survey.needs;
}
