#include "replay/stacks.h"

#include "base/cursor.h"

bool sample_has_stack(const struct perf_attribute *attribute)
{
	return attribute->sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER);
}

/* The chain that the sample's own address begins. */
static struct addresses *chain_of_mode(struct sample_stacks *stacks, uint16_t misc)
{
	unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;

	return mode == PERF_RECORD_MISC_KERNEL ? &stacks->kernel_chain : &stacks->user_chain;
}

static void split_chain(struct sample_stacks *stacks, const struct perf_record *record,
			bool big_endian)
{
	struct cursor in = cursor_over(record->sample.chain, big_endian);
	struct addresses *chain = chain_of_mode(stacks, record->misc);

	while (cursor_left(&in)) {
		uint64_t address = cursor_u64(&in);

		if (address == (uint64_t)PERF_CONTEXT_KERNEL)
			chain = &stacks->kernel_chain;
		else if (address == (uint64_t)PERF_CONTEXT_USER)
			chain = &stacks->user_chain;
		else if (address >= (uint64_t)PERF_CONTEXT_MAX)
			chain = NULL;
		else if (chain)
			VECTOR_PUSH(chain, address);
	}
}

static const struct stack *unwind(struct sample_stacks *stacks, struct snapshot *snapshot)
{
	snapshot->kernel_chain = stacks->kernel_chain.items;
	snapshot->kernel_chain_length = stacks->kernel_chain.count;
	snapshot->user_chain = stacks->user_chain.items;
	snapshot->user_chain_length = stacks->user_chain.count;
	stacks->kernel_chain.count = stacks->user_chain.count = 0;
	return tracker_unwind(stacks->options->tracker, snapshot);
}

/* A thread of the kernel has no user mode, so its stack is whole without one. */
static bool is_kernel_thread(const struct sample_stacks *stacks,
			     const struct perf_attribute *attribute,
			     const struct perf_record *record)
{
	if (!stacks->kernel_chain.count || stacks->user_chain.count)
		return false;
	if (attribute->sample_type & PERF_SAMPLE_REGS_USER)
		return record->sample.register_abi == PERF_SAMPLE_REGS_ABI_NONE;
	return !attribute->exclude_user_chain;
}

const struct stack *sample_stacks_unwind(struct sample_stacks *stacks,
					 const struct perf_attribute *attribute,
					 const struct perf_record *record,
					 const struct arch *kernel)
{
	const struct perf_sample *sample = &record->sample;
	struct addresses *innermost = chain_of_mode(stacks, record->misc);
	struct snapshot snapshot = {
		.pid = record->pid,
		.arch = perf_sample_arch(sample, kernel),
		.chain_end = STACK_NOT_RECORDED,
		.big_endian = attribute->big_endian,
	};

	if (!stacks->options->innermost_only && sample_has_stack(attribute)) {
		split_chain(stacks, record, attribute->big_endian);
		if (is_kernel_thread(stacks, attribute, record))
			snapshot.chain_end = STACK_COMPLETE;
		/* A recorder that unwinds leaves the chain in place of the copy. */
		if (attribute->sample_type & PERF_SAMPLE_STACK_USER &&
		    (sample->stack.size || !stacks->user_chain.count)) {
			snapshot.stack = sample->stack;
			snapshot.known_registers = perf_sample_registers(attribute, sample, kernel,
									 snapshot.registers);
		}
	}
	if (snapshot.known_registers)
		stacks->user_chain.count = 0;
	if (!innermost->count && !(snapshot.known_registers && innermost == &stacks->user_chain))
		VECTOR_PUSH(innermost, sample->address);
	return unwind(stacks, &snapshot);
}

static const struct frame *host_of(struct stack call)
{
	return call.frames[call.count - 1];
}

/* The same addresses as the files at hand name them; empty if every frame already has its line. */
static struct stack name_again(struct sample_stacks *stacks, int32_t pid, struct stack recorded)
{
	struct snapshot snapshot = { .pid = pid, .chain_end = recorded.end };
	bool lacks_lines = false;

	for (size_t i = 0; i < recorded.count && !lacks_lines; i++)
		lacks_lines = !recorded.frames[i]->file;
	if (!lacks_lines)
		return (struct stack){ 0 };
	while (recorded.count) {
		const struct frame *host = host_of(stack_take_call(&recorded));

		VECTOR_PUSH(host->in_kernel ? &stacks->kernel_chain : &stacks->user_chain,
			    host->address);
	}
	return *unwind(stacks, &snapshot);
}

static bool is_better(const struct frame *found, const struct frame *recorded)
{
	return found->address == recorded->address && !recorded->file &&
	       (found->file || (found->function && !recorded->function));
}

const struct stack *sample_stacks_improve(struct sample_stacks *stacks, int32_t pid,
					  const struct stack *recorded)
{
	struct stack left = *recorded, found;

	if (stacks->options->innermost_only) {
		left = stack_take_call(&left);
		left.end = STACK_NOT_RECORDED;
	}
	found = name_again(stacks, pid, left);
	stacks->frames.count = 0;
	while (left.count) {
		struct stack call = stack_take_call(&left), other = stack_take_call(&found);

		if (other.count && is_better(host_of(other), host_of(call)))
			call = other;
		for (size_t i = stacks->options->no_inline ? call.count - 1 : 0; i < call.count;
		     i++)
			VECTOR_PUSH(&stacks->frames, call.frames[i]);
	}
	stacks->stack = (struct stack){ stacks->frames.items, stacks->frames.count, left.end };
	return &stacks->stack;
}

void sample_stacks_free(struct sample_stacks *stacks)
{
	vector_free(&stacks->kernel_chain);
	vector_free(&stacks->user_chain);
	vector_free(&stacks->frames);
}
