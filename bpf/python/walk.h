/*
 * Walks the frames of one CPython thread, a step at a time. The same code runs in BPF, at an event,
 * and in user space, for a thread that is asleep. Nothing read from the target is trusted.
 *
 * The including file first defines python_peek(memory, to, size, address), true if it read it all.
 */
#pragma once

#include "python/python.h"

#define WALK_INLINE static inline __attribute__((always_inline))

/* pthread_self() is the thread pointer on x86-64, and lies this close below it on arm64. */
#define PTHREAD_REACH 4096

WALK_INLINE __u64 python_word(void *memory, __u64 address)
{
	__u64 value = 0;

	return python_peek(memory, &value, sizeof(value), address) ? value : 0;
}

WALK_INLINE __s32 python_int(void *memory, __u64 address)
{
	__s32 value = 0;

	return python_peek(memory, &value, sizeof(value), address) ? value : 0;
}

/* Mixes in an object's address, its length and the word after: a string's hash, once known. */
WALK_INLINE __u64 python_mix(void *memory, const struct python_layout *layout, __u64 sum,
			     __u64 member, __u32 skip)
{
	__u64 object = python_word(memory, member), words[3] = { 0 };

	python_peek(memory, words, sizeof(words), object + layout->header + PYTHON_OBJECT_LENGTH);
	return (sum ^ object ^ (words[0] << 40) ^ (skip ? words[2] : words[1])) *
	       0x9e3779b97f4a7c15ULL;
}

/* Tells a code object from a later one at the same address. */
WALK_INLINE __u32 python_code_check(void *memory, const struct python_layout *layout, __u64 code)
{
	__u64 sum = (__u32)python_int(memory, code + layout->code_first_line);

	sum = python_mix(memory, layout, sum, code + layout->code_name, 0);
	sum = python_mix(memory, layout, sum, code + layout->code_file, 0);
	return python_mix(memory, layout, sum, code + layout->code_table, 1) >> 32;
}

/* The same from the code object's own members, which is less sure but takes no further reads. */
WALK_INLINE __u32 python_quick_check(__u64 name, __u64 file, __u64 table, __u32 first_line)
{
	const __u64 odd = 0x9e3779b97f4a7c15ULL;

	return (((name * odd ^ file) * odd ^ table) * odd ^ first_line) * odd >> 32;
}

WALK_INLINE __u64 python_gil(void *memory, const struct python_runtime *runtime)
{
	const struct python_layout *layout = &runtime->layout;

	if (!layout->gil_pointer)
		return layout->gil ? runtime->address + layout->gil : 0;
	return python_word(memory, python_word(memory, runtime->address + layout->interpreter) +
					   layout->gil_pointer);
}

/* Whether the thread with this state holds the GIL, in a build that has one. */
WALK_INLINE int python_holds_gil(void *memory, __u64 gil, __u64 state)
{
	__u64 words[2] = { 0 };

	python_peek(memory, words, sizeof(words), gil + PYTHON_GIL_HOLDER);
	return words[0] == state && (__s32)words[1] > 0;
}

WALK_INLINE int python_found_holder(void *memory, const struct python_runtime *runtime,
				    const struct python_cursor *cursor)
{
	return cursor->found &&
	       python_holds_gil(memory, python_gil(memory, runtime), cursor->found);
}

WALK_INLINE void python_begin(void *memory, const struct python_runtime *runtime,
			      __u64 thread_pointer, struct python_cursor *cursor)
{
	__u64 interpreter = python_word(memory, runtime->address + runtime->layout.interpreter);

	*cursor = (struct python_cursor){
		.thread_pointer = thread_pointer,
		.state = python_word(memory, interpreter + runtime->layout.threads),
	};
}

WALK_INLINE __u8 python_mark(void *memory, const struct python_layout *layout, __u64 frame)
{
	__u8 mark = 0;

	python_peek(memory, &mark, sizeof(mark), frame + layout->frame_mark);
	return mark;
}

/*
 * Looks at one thread state. A new one bears its creator's id for a while, but has no frame, or
 * from 3.15 on only a shim.
 */
WALK_INLINE void python_find_thread(void *memory, const struct python_layout *layout,
				    struct python_cursor *cursor)
{
	__u64 state = cursor->state;

	if (cursor->thread_pointer - python_word(memory, state + layout->thread_id) <
	    PTHREAD_REACH) {
		if (layout->thread_cframe)
			cursor->cframe = python_word(memory, state + layout->thread_cframe);
		cursor->frame = python_word(
			memory, (layout->frame_in_cframe ? cursor->cframe : state) + layout->top);
		if (layout->entry == PYTHON_ENTRY_SHIM &&
		    !python_word(memory, cursor->frame + layout->frame_previous) &&
		    python_mark(memory, layout, cursor->frame) >= PYTHON_SHIM_OWNER)
			cursor->frame = 0;
	}
	cursor->found = cursor->frame ? state : 0;
	cursor->state = cursor->frame ? 0 : python_word(memory, state + PYTHON_THREAD_NEXT);
}

/* If the frame is the first of a call of the evaluator, an address within that C frame. */
WALK_INLINE __u64 python_take_anchor(void *memory, const struct python_layout *layout, __u64 frame,
				     struct python_cursor *cursor)
{
	__u64 anchor;

	if (layout->entry == PYTHON_ENTRY_SHIM) {
		anchor = cursor->frame;
		if (!anchor || python_mark(memory, layout, anchor) < PYTHON_SHIM_OWNER)
			return 0;
		cursor->frame = python_word(memory, anchor + layout->frame_previous);
		return anchor;
	}
	if (layout->entry == PYTHON_ENTRY_NAMED ||
	    (layout->entry == PYTHON_ENTRY_FLAG && !python_mark(memory, layout, frame)))
		return 0;
	anchor = cursor->cframe;
	cursor->cframe = python_word(memory, anchor + layout->cframe_previous);
	return anchor;
}

/* Where the instructions that a frame runs begin. */
WALK_INLINE __u64 python_body(void *memory, const struct python_layout *layout, __u64 frame,
			      __u64 code)
{
	__u64 copy;

	if (!layout->code_copies)
		return code + layout->code_body;
	copy = (__u32)python_int(memory, frame + layout->frame_copy);
	return python_word(memory, python_word(memory, code + layout->code_copies) +
					   PYTHON_FIRST_COPY + copy * sizeof(__u64));
}

WALK_INLINE void python_read_frame(void *memory, const struct python_runtime *runtime,
				   struct python_cursor *cursor, struct python_frame *out)
{
	const struct python_layout *layout = &runtime->layout;
	__u64 frame = cursor->frame;
	__u64 code = python_word(memory, frame + layout->frame_code) & ~PYTHON_TAG_BITS;
	__u64 position = frame + layout->frame_position;

	cursor->frame = python_word(memory, frame + layout->frame_previous);
	*out = (struct python_frame){ .anchor = python_take_anchor(memory, layout, frame, cursor) };
	if (python_word(memory, code + layout->header + PYTHON_OBJECT_TYPE) != runtime->code_type)
		return;
	if (!layout->code_body) {
		out->position = python_int(memory, position);
	} else {
		out->position = (python_word(memory, position) -
				 python_body(memory, layout, frame, code)) >>
				1;
		/* Python's own tracebacks leave out a frame that has not really begun. */
		if (out->position < python_int(memory, code + layout->code_first_traced))
			return;
	}
	out->code = code;
	out->check = python_code_check(memory, layout, code);
}

/* Returns false once there is no more to do. Call it at most PYTHON_STEPS times. */
WALK_INLINE int python_step(void *memory, const struct python_runtime *runtime,
			    struct python_cursor *cursor, struct python_frames *out)
{
	__u64 count = out->count;

	if (cursor->state) {
		python_find_thread(memory, &runtime->layout, cursor);
		return 1;
	}
	out->truncated = cursor->frame != 0;
	if (!cursor->frame || count >= PYTHON_DEPTH)
		return 0;
	python_read_frame(memory, runtime, cursor, &out->frames[count]);
	out->count = count + 1;
	return 1;
}

/* Objects are copied without knowing their size, so a copy may have to end with its page. */
WALK_INLINE __u32 python_copy_object(void *memory, void *to, __u32 size, __u64 member)
{
	__u64 object = python_word(memory, member), part = 4096 - (object & 4095);

	if (python_peek(memory, to, size, object))
		return size;
	return part < size && python_peek(memory, to, part, object) ? part : 0;
}

WALK_INLINE void python_copy_code(void *memory, const struct python_layout *layout, __u64 code,
				  struct python_code_copy *copy)
{
	copy->first_line = python_int(memory, code + layout->code_first_line);
	copy->name_size = python_copy_object(memory, copy->name, sizeof(copy->name),
					     code + layout->code_name);
	copy->file_size = python_copy_object(memory, copy->file, sizeof(copy->file),
					     code + layout->code_file);
}
