#include "target/stack_reader.h"

#include "base/memory.h"
#include "base/text.h"
#include "target/memory.h"

/* Until the stack is packed, a frame's strings are offsets into `text`. */
struct draft {
	struct frame frame;
	size_t function, file;
};

struct merge {
	struct stack_reader *reader;
	const struct python_frames *python;
	size_t next; /* the first Python frame that is not placed yet */
	VEC(struct draft) drafts;
	struct buffer text;
	uint64_t last_stack_pointer;
	bool last_in_interpreter, last_evaluates;
};

static size_t read_process(void *context, uint64_t address, void *to, size_t size)
{
	return target_read(((const struct stack_reader *)context)->pid, address, to, size);
}

void stack_reader_init(struct stack_reader *reader, struct map *tables, pid_t pid)
{
	*reader = (struct stack_reader){
		.pid = pid,
		.unwinder = unwinder_new(tables, pid),
		.python = { .read = read_process, .context = reader },
	};
}

void stack_reader_free(struct stack_reader *reader)
{
	unwinder_free(reader->unwinder);
	python_reader_free(&reader->python);
}

void stack_reader_map(struct stack_reader *reader, uint64_t start, uint64_t end, uint64_t offset,
		      struct binary *binary)
{
	struct python_build build;
	uint64_t bias;

	unwinder_map(reader->unwinder, start, end, offset, binary);
	/* The first interpreter is the one that runs: a static one may load libpython as well. */
	if (!reader->interpreter && python_identify(binary, &build) && build.supported &&
	    mapping_bias(binary, start, offset, &bias)) {
		reader->interpreter = binary;
		reader->python.runtime = python_runtime_at(&build, bias);
	}
}

static size_t add_text(struct buffer *buffer, const char *text)
{
	size_t at = buffer->size;

	buffer_add(buffer, text, strlen(text) + 1);
	return at;
}

static void add_frame(struct merge *merge, struct frame frame)
{
	struct draft *draft = vec_add(&merge->drafts);

	draft->frame = frame;
	draft->function = add_text(&merge->text, frame.function);
	draft->file = add_text(&merge->text, frame.file);
}

static void add_python_frames(struct merge *merge, size_t end)
{
	for (; merge->next < end; merge->next++) {
		const struct python_frame *frame = &merge->python->frames[merge->next];

		if (frame->code)
			add_frame(merge, python_reader_describe(&merge->reader->python, frame));
	}
}

/* Puts Python frames in place of the last native frame, which ends at `end`, if they ran in it. */
static void place_python_frames(struct merge *merge, uint64_t end)
{
	size_t last = merge->next;

	for (size_t i = merge->next; i < merge->python->count; i++) {
		uint64_t anchor = merge->python->frames[i].anchor;

		if (anchor >= merge->last_stack_pointer && anchor < end)
			last = i + 1;
		else if (anchor >= end)
			break;
	}
	if (merge->last_evaluates && merge->next < merge->python->count)
		last++;
	if (last == merge->next)
		return;
	if (merge->last_in_interpreter)
		merge->drafts.count--;
	add_python_frames(merge, last);
}

static void add_native_frame(void *context, const struct native_frame *native)
{
	struct merge *merge = context;
	bool in_interpreter = native->binary && native->binary == merge->reader->interpreter;

	if (merge->last_stack_pointer)
		place_python_frames(merge, native->stack_pointer);
	merge->last_stack_pointer = native->stack_pointer;
	merge->last_in_interpreter = false;
	merge->last_evaluates = in_interpreter &&
				merge->reader->python.runtime.layout.entry == PYTHON_ENTRY_NAMED &&
				text_starts_with(native->function, "_PyEval_EvalFrameDefault");
	/* Between Python frames, the interpreter's own only say that one called the next. */
	if (in_interpreter && merge->next)
		return;
	merge->last_in_interpreter = in_interpreter;
	add_frame(merge, (struct frame){ .function = native->function,
					 .file = native->binary ? binary_path(native->binary) : "",
					 .offset = native->address });
}

/* Frees what `merge` holds. */
static struct stack *pack(struct merge *merge, bool truncated)
{
	size_t count = merge->drafts.count;
	struct stack *stack =
		xcalloc(1, sizeof(*stack) + count * sizeof(struct frame) + merge->text.size);
	struct frame *frames = (struct frame *)(stack + 1);
	char *text = (char *)(frames + count);

	if (merge->text.size)
		memcpy(text, merge->text.data, merge->text.size);
	for (size_t i = 0; i < count; i++) {
		frames[i] = merge->drafts.items[i].frame;
		frames[i].function = text + merge->drafts.items[i].function;
		frames[i].file = text + merge->drafts.items[i].file;
	}
	*stack = (struct stack){ frames, count, truncated };
	vec_free(&merge->drafts);
	buffer_free(&merge->text);
	return stack;
}

struct stack *stack_clone(const struct stack *stack)
{
	struct merge merge = { 0 };

	for (uint32_t i = 0; i < stack->frame_count; i++)
		add_frame(&merge, stack->frames[i]);
	return pack(&merge, stack->truncated);
}

struct stack *stack_reader_resolve(struct stack_reader *reader, const struct stack_copy *copy,
				   struct stack_slice slice)
{
	static const struct python_frames none;
	struct merge merge = { .reader = reader,
			       .python = reader->interpreter ? &copy->python : &none };
	bool whole = unwinder_walk(reader->unwinder, copy, slice, add_native_frame, &merge);

	add_python_frames(&merge, merge.python->count);
	return pack(&merge, !whole || merge.python->truncated);
}

struct stack *stack_reader_resolve_python(struct stack_reader *reader,
					  const struct python_frames *python)
{
	struct merge merge = { .reader = reader, .python = python };

	add_python_frames(&merge, python->count);
	return pack(&merge, python->truncated);
}

struct stack *stack_reader_resolve_record(struct stack_reader *reader,
					  const struct stack_record *record, size_t size)
{
	struct stack_slice slice = { (const uint8_t *)(record + 1),
				     MIN(record->size, size - sizeof(*record)) };

	return stack_reader_resolve(reader, &record->copy, slice);
}
