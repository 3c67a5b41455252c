#include "target/main_thread.h"

#include "base/memory.h"
#include "base/text.h"
#include "target/maps.h"
#include "target/memory.h"

#define SLICE_BYTES (256 << 10)
#define LINE_LIMIT 256

static void take_mapping(void *context, const struct mapping *mapping)
{
	struct main_thread *thread = context;
	const uint64_t key[] = { mapping->device, mapping->inode };
	pid_t pid = thread->reader.pid;
	struct binary **binary;
	bool added;
	char byte;

	if (!thread->may_read)
		thread->may_read = target_read(pid, mapping->start, &byte, 1) == 1;
	if (!thread->may_read)
		return;
	binary = map_obtain(&thread->shared->binaries, key, sizeof(key), sizeof(void *), &added);
	if (added) {
		int fd = mapping_open(pid, mapping);

		*binary = fd < 0 ? NULL : binary_open(fd, mapping->path);
	}
	if (*binary)
		stack_reader_map(&thread->reader, mapping->start, mapping->end, mapping->offset,
				 *binary);
}

void main_thread_open(struct main_thread *thread, struct shared_binaries *shared, pid_t pid)
{
	*thread = (struct main_thread){ .shared = shared };
	stack_reader_init(&thread->reader, &shared->tables, pid);
	maps_each(pid, take_mapping, thread);
}

void main_thread_close(struct main_thread *thread)
{
	stack_reader_free(&thread->reader);
}

void shared_binaries_free(struct shared_binaries *shared)
{
	struct binary **binary;

	map_for_each(binary, &shared->binaries)
		binary_put(*binary);
	map_clear(&shared->binaries);
}

/*
 * /proc/PID/syscall gives a call's number and arguments, or -1 alone, and then the stack pointer
 * and the program counter. Of a thread that is not asleep, it says "running".
 */
static bool parse_syscall(char *text, struct thread_look *look, struct thread_registers *registers)
{
	char *at;
	long number = strtol(text, &at, 10);

	if (at == text)
		return false;
	look->syscall = (int)number;
	for (size_t i = 0; number >= 0 && i < SYSCALL_ARGUMENTS; i++)
		look->arguments[i] = strtoull(at, &at, 16);
	registers->values[STACK_POINTER] = strtoull(at, &at, 16);
	registers->values[STACK_PC] = strtoull(at, &at, 16);
	return registers->values[STACK_PC] != 0;
}

/* The other registers are unknown, so native frames end at the first that needs one of them. */
static struct stack *read_stack(struct main_thread *thread, struct stack_copy *copy,
				const char *asleep_in)
{
	struct stack_reader *reader = &thread->reader;
	uint64_t start = copy->registers.values[STACK_POINTER];
	struct buffer bytes = { 0 }, again = { 0 };
	struct stack *stack;

	if (reader->interpreter)
		python_reader_walk(&reader->python, python_reader_first_thread(&reader->python),
				   &copy->python);
	if (asleep_in) {
		bytes.size = target_read(reader->pid, start, buffer_reserve(&bytes, SLICE_BYTES),
					 SLICE_BYTES);
		target_read_file(&again, LINE_LIMIT, reader->pid, "syscall");
	}
	if (asleep_in && strcmp(asleep_in, buffer_text(&again)) == 0)
		stack = stack_reader_resolve(reader, copy,
					     (struct stack_slice){ bytes.data, bytes.size });
	else
		stack = stack_reader_resolve_python(reader, &copy->python);
	buffer_free(&bytes);
	buffer_free(&again);
	return stack;
}

bool main_thread_look(struct main_thread *thread, struct thread_look *look)
{
	struct stack_copy copy = { 0 };
	pid_t pid = thread->reader.pid;
	struct buffer text = { 0 };
	bool asleep;

	*look = (struct thread_look){ .syscall = -1 };
	if (!task_stat_read(pid, pid, &look->stat))
		return false;
	if (look->stat.state == 'Z')
		return true;
	if (look->stat.state != 'R') {
		read_small_file(&text, LINE_LIMIT, "/proc/%d/wchan", pid);
		if (strcmp(buffer_text(&text), "0") != 0)
			text_copy(look->kernel_function, sizeof(look->kernel_function),
				  buffer_text(&text));
		target_read_file(&text, LINE_LIMIT, pid, "syscall");
	}
	asleep = parse_syscall(buffer_text(&text), look, &copy.registers);
	if (thread->may_read)
		look->stack = read_stack(thread, &copy, asleep ? buffer_text(&text) : NULL);
	buffer_free(&text);
	return true;
}
