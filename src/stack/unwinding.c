/* From a snapshot to a stack. */
#include "arch/instruction.h"
#include "stack/internal.h"

enum {
	DEPTH_LIMIT = 16384, /* more calls than any copy of a stack can hold, so in effect a loop */
	/* A wrong step soon leads to a bad frame. One that this many good ones follow was right. */
	DOUBT_DEPTH = 6,
};

static inline void add_frames(struct tracker *tracker, struct location *location)
{
	if (!location->frames)
		location_name(tracker, location);
	for (uint32_t i = 0; i < location->frame_count; i++)
		VECTOR_PUSH(&tracker->frames, &location->frames[i]);
}

/* Notes which file a stack ended in, for the closing line. */
static enum stack_end end_in(const struct location *location, enum stack_end end)
{
	if (location->file)
		location->file->ended_stacks[end]++;
	return end;
}

/*
 * The bits of a return address that are not arm64's signature. Nothing records how many there are,
 * but they must be enough for the highest mapping and for the stack.
 */
static uint64_t code_mask_of(const struct subject *subject, uint64_t stack_pointer)
{
	const struct regions *space = &subject->process->space;
	uint64_t highest = zero_extend(stack_pointer, 56);

	if (subject->arch != &arch_arm64 || !space->count)
		return UINT64_MAX;
	highest |= space->items[space->count - 1].range.end - 1;
	return UINT64_MAX >> __builtin_clzll(highest | 1);
}

/* Why a frame that has no rules ends its stack. */
static enum stack_end end_without_rules(const struct location *location)
{
	const struct mapped_file *file = location->file;

	if (location->step.kind == STEP_NO_CODE &&
	    (file->kind == FILE_BINARY || file->kind == FILE_VDSO))
		return STACK_MISSING_FILE;
	return STACK_NO_UNWIND_INFO;
}

struct unwinding {
	struct subject subject;
	struct walk walk;
	struct location *location, *callee;
	bool takes_shortcuts;

	/* The last frame whose step was inferred or guessed, and the count of frames with it. */
	const struct location *doubted;
	size_t count_at_doubt;
	unsigned depth, depth_at_doubt;
};

/* Whether the walk's new program counter is to be believed. If not, the stack ends without it. */
static bool is_believable(const struct unwinding *unwinding, const struct location *location)
{
	if (location->step.kind == STEP_PLANTED)
		return unwinding->doubted != unwinding->location;
	return location->file && location->step.kind != STEP_IMPOSSIBLE;
}

static bool step_out(struct unwinding *unwinding, enum stack_end *end)
{
	const struct location *location = unwinding->location;
	const struct step *step = &location->step;

	if (step->is_inferred || step->kind != STEP_RULES) {
		if (step->kind == STEP_OUTERMOST || step->kind == STEP_PLANTED) {
			*end = STACK_COMPLETE;
			return false;
		}
		unwinding->doubted = location;
		unwinding->depth_at_doubt = unwinding->depth;
		unwinding->count_at_doubt = unwinding->subject.tracker->frames.count;
	}
	if (unwinding->takes_shortcuts && walk_take_shortcut(&unwinding->walk, step))
		return true;
	if (step->kind == STEP_RULES)
		return walk_step(&unwinding->walk, step, location->load_bias, end);
	*end = end_without_rules(location);
	return guess_step(&unwinding->subject, location, unwinding->callee, &unwinding->walk);
}

/* Leaves `location` at the last frame that it added. */
static enum stack_end climb(struct unwinding *unwinding)
{
	struct walk *walk = &unwinding->walk;
	enum stack_end end;

	while (++unwinding->depth < DEPTH_LIMIT) {
		struct location *caller;

		if (!step_out(unwinding, &end))
			return end;
		caller = location_at(&unwinding->subject,
				     walk->registers[walk->arch->program_counter],
				     walk->is_interrupted);
		if (!is_believable(unwinding, caller))
			return STACK_BAD_FRAME;
		unwinding->callee = unwinding->location;
		unwinding->location = caller;
		add_frames(unwinding->subject.tracker, caller);
	}
	return STACK_DEPTH_LIMIT;
}

static enum stack_end unwind_from(const struct unwinding *start)
{
	struct tracker *tracker = start->subject.tracker;
	size_t first_count = tracker->frames.count;
	struct unwinding unwinding;
	enum stack_end end = STACK_BAD_FRAME;

	/* A frame that seems bad may only have needed a register that a shortcut forgot. */
	for (unsigned attempt = 0; attempt < 2 && end == STACK_BAD_FRAME; attempt++) {
		tracker->frames.count = first_count;
		unwinding = *start;
		unwinding.takes_shortcuts = attempt == 0;
		end = climb(&unwinding);
	}
	if (end != STACK_BAD_FRAME || !unwinding.doubted ||
	    unwinding.depth > unwinding.depth_at_doubt + DOUBT_DEPTH)
		return end_in(unwinding.location, end);
	/* A bad frame casts doubt on all that came of the last step that no table vouched for. */
	tracker->frames.count = unwinding.count_at_doubt;
	return end_in(unwinding.doubted, end_without_rules(unwinding.doubted));
}

static enum stack_end unwind_copy(const struct subject *subject, const struct snapshot *snapshot)
{
	const struct arch *arch = subject->arch;
	struct unwinding unwinding = { .subject = *subject };
	struct walk *walk = &unwinding.walk;
	struct location *first;

	for (uint64_t left = snapshot->known_registers; left; left &= left - 1) {
		unsigned number = (unsigned)__builtin_ctzll(left);

		walk->registers[number] =
			zero_extend(snapshot->registers[number], 8 * arch->address_size);
	}
	walk->arch = arch;
	walk->known = snapshot->known_registers;
	walk->is_interrupted = true;
	walk->stack = snapshot->stack;
	walk->stack_start = walk->registers[arch->stack_pointer];
	walk->big_endian = snapshot->big_endian;
	walk->code_mask = code_mask_of(subject, walk->stack_start);

	first = location_at(subject, walk->registers[arch->program_counter], true);
	/* Inside exec, the registers are still those of a program that is gone. */
	if (!first->file && subject->process->is_starting && snapshot->kernel_chain_length)
		return STACK_COMPLETE;
	subject->process->is_starting = false;
	add_frames(subject->tracker, snapshot->shown_address
					     ? location_at(subject, snapshot->shown_address, true)
					     : first);
	if (!first->file)
		return subject->process->space.count ? STACK_BAD_FRAME : STACK_MISSING_FILE;
	if (!(walk->known & register_bit(arch->stack_pointer)))
		return STACK_NOT_RECORDED;
	if (first->place && module_arch(first->file->module) != arch)
		return end_in(first, STACK_MISSING_FILE);
	unwinding.location = first;
	return unwind_from(&unwinding);
}

/*
 * The kernel follows frame pointers through code that keeps other things in that register. So a
 * chain that leads from a file at hand to where nothing is mapped is cut there.
 */
static enum stack_end name_user_chain(const struct subject *subject,
				      const struct snapshot *snapshot)
{
	uint64_t code_mask = code_mask_of(subject, 0);
	bool is_checked = snapshot->chain_end == STACK_NOT_RECORDED;
	struct location *location = NULL;

	for (size_t i = 0; i < snapshot->user_chain_length; i++) {
		const struct location *callee = location;
		uint64_t address = snapshot->user_chain[i];

		if (!callee)
			location = location_at(subject, snapshot->shown_address ?: address, true);
		else
			location =
				location_at(subject, address & code_mask, callee->step.is_signal);
		if (is_checked && callee && callee->place && !location->file)
			return end_in(callee, STACK_NOT_RECORDED);
		add_frames(subject->tracker, location);
	}
	if (is_checked && snapshot->user_chain_length > 1 && location->step.kind == STEP_OUTERMOST)
		return STACK_COMPLETE;
	return snapshot->chain_end;
}

const struct stack *tracker_unwind(struct tracker *tracker, const struct snapshot *snapshot)
{
	struct subject kernel = { tracker, &tracker->kernel, NULL };
	struct subject user = { tracker, tracker_process(tracker, snapshot->pid), snapshot->arch };
	enum stack_end end;

	tracker->frames.count = 0;
	for (size_t i = 0; i < snapshot->kernel_chain_length; i++)
		add_frames(tracker, location_at(&kernel, snapshot->kernel_chain[i], i == 0));
	if (user.arch && (snapshot->known_registers & register_bit(user.arch->program_counter)))
		end = unwind_copy(&user, snapshot);
	else
		end = name_user_chain(&user, snapshot);
	tracker->stack = (struct stack){ tracker->frames.items, tracker->frames.count, end };
	return &tracker->stack;
}
