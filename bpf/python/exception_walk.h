/*
 * Copies a CPython exception, a step at a time. It runs in BPF, and under the fuzzer. Nothing read
 * from the target is trusted. Include it after python/walk.h.
 */
#pragma once

#include "python/exception_records.h"

#define PYTHON_TYPE_NAME 24
#define PYTHON_TYPE_FLAGS 168
#define PYTHON_IS_NUMBER (1U << 24)
#define PYTHON_IS_TUPLE (1U << 26)
#define PYTHON_IS_TEXT (1U << 28)
#define PYTHON_IS_EXCEPTION (1U << 30)
#define PYTHON_NUMBER_DIGITS 24
#define PYTHON_EXCEPTION_ARGUMENTS 24
#define PYTHON_FILENAME_AFTER_TRACEBACK 48
#define PYTHON_TRACEBACK_NEXT 16
#define PYTHON_TRACEBACK_FRAME 24
#define PYTHON_TRACEBACK_POSITION 32
#define PYTHON_FRAME_DATA 24 /* in a frame object, from 3.11 on */

#ifndef python_bound
#define python_bound(variable)
#endif

/* Up to 3.11, `value` may still be the exception's arguments, or nothing. */
struct raised {
	__u64 type, value, traceback;
};

WALK_INLINE __u64 python_type_of(void *memory, const struct python_layout *layout, __u64 object)
{
	return python_word(memory, object + layout->header + PYTHON_OBJECT_TYPE);
}

WALK_INLINE __u32 python_kinds_of(void *memory, const struct python_layout *layout, __u64 object)
{
	return python_word(memory, python_type_of(memory, layout, object) + layout->header +
					   PYTHON_TYPE_FLAGS);
}

WALK_INLINE struct raised python_raised_of(void *memory, const struct python_layout *layout,
					   __u64 object)
{
	return (struct raised){ python_type_of(memory, layout, object), object,
				python_word(memory, object + layout->exception_traceback) };
}

/* The one that is on its way in a thread. Its type is 0 if there is none. */
WALK_INLINE struct raised python_raised_in(void *memory, const struct python_layout *layout,
					   __u64 state)
{
	__u64 at = state + layout->thread_exception;

	if (layout->minor >= 12)
		return python_raised_of(memory, layout, python_word(memory, at));
	return (struct raised){ python_word(memory, at), python_word(memory, at + 8),
				python_word(memory, at + 16) };
}

WALK_INLINE __u64 python_frame_in(void *memory, const struct python_layout *layout, __u64 object)
{
	return layout->code_body ? python_word(memory, object + layout->header + PYTHON_FRAME_DATA)
				 : object;
}

/* The name may end close to the end of its page. */
WALK_INLINE void python_copy_type_name(void *memory, const struct python_layout *layout, __u64 type,
				       void *to)
{
	python_copy_object(memory, to, EXCEPTION_TYPE_SIZE,
			   type + layout->header + PYTHON_TYPE_NAME);
}

WALK_INLINE void python_copy_number(void *memory, const struct python_layout *layout, __u64 object,
				    struct python_value *value)
{
	__s64 tag = python_word(memory, object + layout->header + PYTHON_OBJECT_LENGTH);
	__u64 digits = python_word(memory, object + layout->header + PYTHON_NUMBER_DIGITS);
	int is_negative = layout->minor >= 12 ? (tag & 3) == 2 : tag < 0;
	__u64 count = layout->minor >= 12 ? (__u64)tag >> 3
		      : is_negative	  ? -(__u64)tag
					  : (__u64)tag;

	if (count > 2)
		return;
	value->kind = VALUE_OF_NUMBER;
	value->number = count ? (__u32)digits + (count == 2 ? (digits >> 32) << 30 : 0) : 0;
	value->number = is_negative ? -value->number : value->number;
}

/* `room` is a constant. A string of a subclass keeps its characters elsewhere. */
WALK_INLINE void python_copy_text(void *memory, const struct python_layout *layout, __u64 object,
				  struct python_value *value, __u8 *to, __u64 room)
{
	__u32 state = (__u32)python_int(memory, object + layout->header + PYTHON_STRING_STATE) >>
		      layout->state_bits;
	__u64 data =
		object + (state & PYTHON_STRING_ASCII ? layout->ascii_data : layout->wide_data);
	__u64 size = python_word(memory, object + layout->header + PYTHON_OBJECT_LENGTH) *
		     PYTHON_STRING_WIDTH(state);
	int is_read;

	if (!(state & PYTHON_STRING_COMPACT))
		data = python_word(memory, object + layout->wide_data);
	value->is_cut = size > room;
	python_bound(size);
	if (size <= room)
		is_read = python_peek(memory, to, size, data);
	else
		is_read = python_peek(memory, to, room / 2, data) &&
			  python_peek(memory, to + room / 2, room / 2, data + size - room / 2);
	value->kind = VALUE_OF_TEXT;
	value->width = PYTHON_STRING_WIDTH(state);
	value->size = !is_read ? 0 : value->is_cut ? room : size;
}

WALK_INLINE void python_copy_value(void *memory, const struct python_layout *layout, __u64 object,
				   struct python_value *value, __u8 *to, __u64 room)
{
	__u32 kinds = python_kinds_of(memory, layout, object);

	*value = (struct python_value){ 0 };
	if (kinds & PYTHON_IS_TEXT)
		python_copy_text(memory, layout, object, value, to, room);
	else if (kinds & PYTHON_IS_NUMBER)
		python_copy_number(memory, layout, object, value);
	if (value->kind || !kinds)
		return;
	*value = (struct python_value){ .size = EXCEPTION_TYPE_SIZE,
					.kind = VALUE_OF_OTHER,
					.width = 1 };
	*to = 0;
	python_copy_type_name(memory, layout, python_type_of(memory, layout, object), to);
}

/* Finds the objects for `first`, `second` and `file`; 0 for none. */
WALK_INLINE void python_find_arguments(void *memory, const struct python_layout *layout,
				       const struct raised *raised, __u64 objects[3])
{
	__u64 arguments = raised->value, count;

	objects[1] = objects[2] = 0;
	if (python_kinds_of(memory, layout, arguments) & PYTHON_IS_EXCEPTION) {
		objects[2] = python_word(memory, arguments + layout->exception_traceback +
							 PYTHON_FILENAME_AFTER_TRACEBACK);
		arguments = python_word(memory,
					arguments + layout->header + PYTHON_EXCEPTION_ARGUMENTS);
	}
	objects[0] = arguments;
	if (!(python_kinds_of(memory, layout, arguments) & PYTHON_IS_TUPLE))
		return;
	count = python_word(memory, arguments + layout->header + PYTHON_OBJECT_LENGTH);
	objects[0] = count > 0 ? python_word(memory, arguments + layout->tuple_items) : 0;
	objects[1] = count > 1 ? python_word(memory, arguments + layout->tuple_items + 8) : 0;
	/* Only an OSError has that member. It is known by a number and a text that it also holds.
	 */
	if (count != 2 ||
	    objects[1] != python_word(memory, raised->value + layout->exception_traceback +
						      PYTHON_FILENAME_AFTER_TRACEBACK - 8))
		objects[2] = 0;
}

WALK_INLINE void python_add_frame(void *memory, const struct python_runtime *runtime,
				  struct python_exception *out, __u64 frame, __s32 position)
{
	const struct python_layout *layout = &runtime->layout;
	__u64 code = python_word(memory, frame + layout->frame_code) & ~PYTHON_TAG_BITS;

	if (python_type_of(memory, layout, code) == runtime->code_type)
		out->frames[out->depth++ % EXCEPTION_FRAMES] =
			(struct python_frame){ code, 0, python_code_check(memory, layout, code),
					       position };
}

/* The frame that the exception is just passing, which its traceback does not have yet. */
WALK_INLINE void python_add_passed_frame(void *memory, const struct python_runtime *runtime,
					 struct python_exception *out, __u64 frame)
{
	const struct python_layout *layout = &runtime->layout;
	__u64 position = python_word(memory, frame + layout->frame_position);
	__u64 code = python_word(memory, frame + layout->frame_code) & ~PYTHON_TAG_BITS;

	if (layout->code_body)
		position = (position - python_body(memory, layout, frame, code)) >> 1;
	python_add_frame(memory, runtime, out, frame, (__s32)position);
}

/* Returns false once there is no more. Call it at most EXCEPTION_TRACEBACK_STEPS times. */
WALK_INLINE int python_follow_traceback(void *memory, const struct python_runtime *runtime,
					struct raised *raised, struct python_exception *out)
{
	const struct python_layout *layout = &runtime->layout;
	__u64 entry = raised->traceback + layout->header;
	__s32 position;

	if (!raised->traceback)
		return 0;
	position = python_int(memory, entry + PYTHON_TRACEBACK_POSITION);
	python_add_frame(memory, runtime, out,
			 python_frame_in(memory, layout,
					 python_word(memory, entry + PYTHON_TRACEBACK_FRAME)),
			 layout->minor > 9 ? position >> 1 : position);
	raised->traceback = python_word(memory, entry + PYTHON_TRACEBACK_NEXT);
	return 1;
}

/* Moves on to the exception that led to this one. Returns how it did, or LINK_PASSING if none. */
WALK_INLINE enum exception_link
python_follow_cause(void *memory, const struct python_layout *layout, struct raised *raised)
{
	__u64 at = raised->value + layout->exception_traceback;
	__u64 context = python_word(memory, at + 8), cause = python_word(memory, at + 16);

	if (!(python_kinds_of(memory, layout, raised->value) & PYTHON_IS_EXCEPTION))
		return LINK_PASSING;
	if (python_int(memory, at + 24) & 0xff)
		context = 0;
	if (!(python_kinds_of(memory, layout, cause ? cause : context) & PYTHON_IS_EXCEPTION))
		return LINK_PASSING;
	*raised = python_raised_of(memory, layout, cause ? cause : context);
	return cause ? LINK_CAUSE : LINK_CONTEXT;
}
