#include "target/unwind.h"

#include <elfutils/libdwfl.h>

#include "base/memory.h"
#include "target/unwind_table.h"
#include "target/vdso.h"
#include "trace/event.h"

#if defined(__x86_64__)
#define TABLE_REGISTERS STACK_REGISTERS /* the rules for a PLT use the program counter */
#define ADDRESS_MASK UINT64_MAX
#else
#define TABLE_REGISTERS STACK_PC
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1) /* without a return address's signature */
#endif

struct code_range {
	uint64_t start, end, bias;
	struct binary *binary;
	struct unwind_table *table;
	bool reported;
};

#define MAX_TRAILS 128

/* What libdw found of one frame. */
struct footprint {
	uint64_t pc, stack_pointer;
	uint64_t address; /* within the instruction that was running */
};

struct trail {
	VEC(struct footprint) frames;
};

struct walk {
	struct thread_registers registers;
	const uint8_t *below;
	struct stack_slice slice;
	uint64_t slice_start;
	native_visitor *visit;
	void *context;
	struct trail trail;
	bool ran_out; /* the last read went beyond the slice */
};

struct unwinder {
	struct map *tables;
	pid_t pid;
	VEC(struct code_range) ranges;
	bool tried_vdso;
	Dwfl *dwfl;	   /* knows only the ranges that stacks have passed through */
	struct map trails; /* whole stacks, by where they start */
	struct walk *walk;
};

bool mapping_bias(const struct binary *binary, uint64_t start, uint64_t offset, uint64_t *bias)
{
	/* A mapping starts on a page, perhaps with the tail of the segment before the code. */
	uint64_t code = MAX(offset, binary_code_offset(binary)), address;

	if (!binary_address_of(binary, code, &address))
		return false;
	*bias = start + (code - offset) - address;
	return true;
}

struct unwinder *unwinder_new(struct map *tables, pid_t pid)
{
	struct unwinder *unwinder = xcalloc(1, sizeof(*unwinder));

	unwinder->tables = tables;
	unwinder->pid = pid;
	return unwinder;
}

static void forget_trails(struct unwinder *unwinder)
{
	struct trail *trail;

	map_for_each(trail, &unwinder->trails)
		vec_free(&trail->frames);
	map_clear(&unwinder->trails);
}

static void forget_modules(struct unwinder *unwinder)
{
	forget_trails(unwinder);
	dwfl_end(unwinder->dwfl);
	unwinder->dwfl = NULL;
	vec_for_each(range, &unwinder->ranges)
		range->reported = false;
}

void unwinder_free(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	forget_modules(unwinder);
	vec_for_each(range, &unwinder->ranges)
		unwind_table_put(unwinder->tables, range->table);
	vec_free(&unwinder->ranges);
	free(unwinder);
}

void unwinder_map(struct unwinder *unwinder, uint64_t start, uint64_t end, uint64_t offset,
		  struct binary *binary)
{
	struct code_range added = { .start = start, .end = end, .binary = binary };

	if (!binary || !mapping_bias(binary, start, offset, &added.bias))
		return;
	added.table = unwind_table_get(unwinder->tables, binary, start - added.bias);
	for (size_t i = unwinder->ranges.count; i--;) {
		struct code_range *old = &unwinder->ranges.items[i];

		if (old->end <= start || end <= old->start)
			continue;
		if (old->reported)
			forget_modules(unwinder);
		unwind_table_put(unwinder->tables, old->table);
		*old = unwinder->ranges.items[--unwinder->ranges.count];
	}
	*vec_add(&unwinder->ranges) = added;
}

static void map_vdso(struct unwinder *unwinder)
{
	uint64_t start, size;
	struct binary *binary = vdso_open(unwinder->pid, &start, &size);

	if (binary)
		unwinder_map(unwinder, start, start + size, 0, binary);
	binary_put(binary);
}

static struct code_range *range_at(const struct unwinder *unwinder, uint64_t address)
{
	vec_for_each(range, &unwinder->ranges) {
		if (range->start <= address && address < range->end)
			return range;
	}
	return NULL;
}

static int find_elf(Dwfl_Module *module, void **table, const char *name, Dwarf_Addr base,
		    char **path, Elf **elf)
{
	*elf = unwind_table_elf(*table);
	return -1;
}

/* Never other files, and never debuginfod. */
static int find_nothing(Dwfl_Module *module, void **table, const char *name, Dwarf_Addr base,
			const char *path, const char *link, GElf_Word crc, char **found)
{
	return -1;
}

static void report_range(struct unwinder *unwinder, struct code_range *range)
{
	Dwfl_Module *module;
	void **table;

	if (range->reported)
		return;
	range->reported = true;
	dwfl_report_begin_add(unwinder->dwfl);
	module = dwfl_report_module(unwinder->dwfl, "code", range->start, range->end);
	dwfl_report_end(unwinder->dwfl, NULL, NULL);
	if (module && dwfl_module_info(module, &table, NULL, NULL, NULL, NULL, NULL, NULL))
		*table = range->table;
}

/* The return address that a pending return probe hides, saved at or below its call's stack. */
static uint64_t true_return(const struct thread_registers *registers, uint64_t slot, uint64_t value)
{
	for (size_t i = 0; value && value == registers->trampoline && i < STACK_RETURNS; i++) {
		if (registers->returns[i].stack_pointer >= slot)
			return registers->returns[i].address;
	}
	return value;
}

static bool read_slot(struct walk *walk, uint64_t address, uint64_t *value)
{
	uint64_t at = address - walk->slice_start;

	if (at + STACK_RED_ZONE <= STACK_RED_ZONE - sizeof(*value))
		memcpy(value, walk->below + (at + STACK_RED_ZONE), sizeof(*value));
	else if (at <= walk->slice.size && walk->slice.size - at >= sizeof(*value))
		memcpy(value, walk->slice.bytes + at, sizeof(*value));
	else
		return false;
	*value = true_return(&walk->registers, address, *value & ADDRESS_MASK);
	return true;
}

static bool memory_read(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *value, void *argument)
{
	struct walk *walk = ((struct unwinder *)argument)->walk;

	if (read_slot(walk, address, value))
		return true;
	walk->ran_out = true;
	return false;
}

static pid_t next_thread(Dwfl *dwfl, void *argument, void **thread)
{
	return 0;
}

static bool get_thread(Dwfl *dwfl, pid_t tid, void *argument, void **thread)
{
	*thread = argument;
	return true;
}

static bool set_registers(Dwfl_Thread *thread, void *argument)
{
	const __u64 *values = ((struct unwinder *)argument)->walk->registers.values;
	Dwarf_Word words[TABLE_REGISTERS];

	memcpy(words, values, sizeof(words));
	dwfl_thread_state_register_pc(thread, values[STACK_PC]);
	return dwfl_thread_state_registers(thread, 0, TABLE_REGISTERS, words);
}

/* Readies libdw for `address`, and says whether there is a sound way past it. */
static bool describe(struct unwinder *unwinder, uint64_t address, struct native_frame *frame)
{
	struct code_range *range = range_at(unwinder, address);
	struct code_location location;

	if (!range)
		return false;
	location = unwind_table_look_up(range->table, address - range->bias);
	frame->binary = range->binary;
	frame->function = location.function;
	frame->address = address - range->bias;
	report_range(unwinder, range);
	return location.unwinds;
}

static int visit_frame(Dwfl_Frame *state, void *argument)
{
	struct unwinder *unwinder = argument;
	struct walk *walk = unwinder->walk;
	struct native_frame frame = { .function = "" };
	bool interrupted = !walk->trail.frames.count, unwinds = false;
	Dwarf_Addr pc;

	if (!dwfl_frame_pc(state, &pc, NULL) ||
	    dwfl_frame_reg(state, STACK_POINTER, &frame.stack_pointer) != 0)
		return DWARF_CB_ABORT;
	/*
	 * A return address lies just past its call, but a signal interrupts at the address itself.
	 * To say which this is, libdw may unwind a step, so it must be ready for either.
	 */
	if (!interrupted) {
		describe(unwinder, pc, &frame);
		unwinds = describe(unwinder, pc - 1, &frame);
		dwfl_frame_pc(state, &pc, &interrupted);
	}
	if (interrupted)
		unwinds = describe(unwinder, pc, &frame);
	if (!frame.binary)
		frame.address = pc;
	walk->visit(walk->context, &frame);
	*vec_add(&walk->trail.frames) =
		(struct footprint){ pc, frame.stack_pointer, pc - !interrupted };
	/* Without an entry libdw would guess from the frame pointer, and could skip frames. */
	return unwinds && walk->trail.frames.count < NATIVE_DEPTH ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static bool attach(struct unwinder *unwinder, struct code_range *first)
{
	static const Dwfl_Callbacks files = { .find_elf = find_elf,
					      .find_debuginfo = find_nothing };
	static const Dwfl_Thread_Callbacks threads = { .next_thread = next_thread,
						       .get_thread = get_thread,
						       .memory_read = memory_read,
						       .set_initial_registers = set_registers };

	if (unwinder->dwfl)
		return true;
	unwinder->dwfl = dwfl_begin(&files);
	if (!unwinder->dwfl)
		out_of_memory();
	/* libdw takes the architecture from a module. */
	report_range(unwinder, first);
	if (dwfl_attach_state(unwinder->dwfl, NULL, unwinder->pid, &threads, unwinder))
		return true;
	forget_modules(unwinder);
	return false;
}

/* After a call through a wild pointer, the caller is still where the call left it. */
static void leave_wild_call(struct walk *walk)
{
	__u64 *values = walk->registers.values;

#ifdef STACK_LINK_REGISTER
	values[STACK_PC] = values[STACK_LINK_REGISTER] - 1;
#else
	uint64_t caller = 0;

	read_slot(walk, values[STACK_POINTER], &caller);
	values[STACK_PC] = caller - 1;
	values[STACK_POINTER] += sizeof(caller);
#endif
}

/*
 * Training repeats itself. A stack that starts where an earlier one did, and has each of that one's
 * return addresses in the same slot, is the same stack, and libdw can be spared.
 */
static bool retrace(struct unwinder *unwinder, struct walk *walk, const struct trail *trail)
{
	for (size_t i = 1; i < trail->frames.count; i++) {
		const struct footprint *frame = &trail->frames.items[i];
		uint64_t pc;

		if (!read_slot(walk, frame->stack_pointer - sizeof(pc), &pc) || pc != frame->pc)
			return false;
	}
	vec_for_each(footprint, &trail->frames) {
		struct native_frame frame = { .stack_pointer = footprint->stack_pointer };

		describe(unwinder, footprint->address, &frame);
		walk->visit(walk->context, &frame);
	}
	return true;
}

static bool follow(struct unwinder *unwinder, struct walk *walk)
{
	uint64_t key[] = { walk->registers.values[STACK_PC], walk->slice_start };
	struct trail *trail = map_find(&unwinder->trails, key, sizeof(key));
	int result;

	if (trail && retrace(unwinder, walk, trail))
		return true;
	unwinder->walk = walk;
	result = dwfl_getthread_frames(unwinder->dwfl, unwinder->pid, visit_frame, unwinder);
	unwinder->walk = NULL;
	if (result != 0 || walk->ran_out) {
		vec_free(&walk->trail.frames);
		return false;
	}
	if (map_count(&unwinder->trails) >= MAX_TRAILS)
		forget_trails(unwinder);
	trail = map_obtain(&unwinder->trails, key, sizeof(key), sizeof(*trail), NULL);
	vec_free(&trail->frames);
	*trail = walk->trail;
	return true;
}

/*
 * Not every linker gives its stubs an unwind table, and arm64's vDSO has none. Both leave their
 * caller where the call put it.
 */
static void leave_frameless(struct unwinder *unwinder, struct walk *walk)
{
	uint64_t pc = walk->registers.values[STACK_PC];
	const struct code_range *range = range_at(unwinder, pc);
	struct code_location location;
	bool frameless;

	if (!range)
		return;
	location = unwind_table_look_up(range->table, pc - range->bias);
	frameless = strcmp(location.function, FUNCTION_STUB) == 0;
#ifdef STACK_LINK_REGISTER
	frameless |= strcmp(binary_path(range->binary), VDSO_PATH) == 0;
#endif
	if (location.unwinds || !frameless)
		return;
	walk->visit(walk->context, &(struct native_frame){ range->binary, location.function,
							   pc - range->bias, walk->slice_start });
	leave_wild_call(walk);
}

bool unwinder_walk(struct unwinder *unwinder, const struct stack_copy *copy,
		   struct stack_slice slice, native_visitor *visit, void *context)
{
	const struct thread_registers *registers = &copy->registers;
	struct walk walk = { *registers, copy->below, slice, registers->values[STACK_POINTER],
			     visit,	 context };
	__u64 *values = walk.registers.values;
	struct code_range *first;

	if (!unwinder->tried_vdso)
		map_vdso(unwinder);
	unwinder->tried_vdso = true;
#ifdef STACK_LINK_REGISTER
	values[STACK_LINK_REGISTER] = true_return(registers, walk.slice_start,
						  values[STACK_LINK_REGISTER] & ADDRESS_MASK);
#endif
	leave_frameless(unwinder, &walk);
	if (values[STACK_PC] < STACK_PAGE)
		leave_wild_call(&walk);
	first = range_at(unwinder, values[STACK_PC]);
	if (!first || !attach(unwinder, first)) {
		visit(context, &(struct native_frame){ first ? first->binary : NULL, "",
						       values[STACK_PC] - (first ? first->bias : 0),
						       walk.slice_start });
		return false;
	}
	return follow(unwinder, &walk);
}
