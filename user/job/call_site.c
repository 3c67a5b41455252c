#include "job/call_site.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

enum ownership {
	LIBRARY_NATIVE,
	OWN_NATIVE,
	LIBRARY_PYTHON,
	OWN_PYTHON,
};

bool site_is_generated(const struct frame *frame)
{
	return frame->python && (strstr(frame->file, "/torchinductor_") ||
				 text_starts_with(frame->file, "<eval_with_key>"));
}

static enum ownership ownership_of(const struct frame *frame)
{
	static const char *const libraries[] = { "libcuda.",	"libcudart.", "libnccl.",
						 "libibverbs.", "libc.",      "libpthread",
						 "[vdso]" };

	if (frame->python)
		return frame_is_installed(frame) || site_is_generated(frame) ? LIBRARY_PYTHON
									     : OWN_PYTHON;
	if (strcmp(frame->function, FUNCTION_STUB) == 0)
		return LIBRARY_NATIVE;
	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++) {
		if (text_starts_with(path_basename(frame->file), libraries[i]))
			return LIBRARY_NATIVE;
	}
	return OWN_NATIVE;
}

/* Before Python 3.12, a comprehension has a frame of its own. */
static bool is_part_of_caller(const struct stack *stack, uint32_t index)
{
	const struct frame *frame = &stack->frames[index];

	if (!frame->python || *frame->function != '<' ||
	    !(text_ends_with(frame->function, "comp>") ||
	      text_ends_with(frame->function, "genexpr>")))
		return false;
	while (++index < stack->frame_count && !stack->frames[index].python)
		;
	return index < stack->frame_count && strcmp(stack->frames[index].file, frame->file) == 0;
}

const struct frame *call_site(const struct stack *stack)
{
	enum ownership best = LIBRARY_NATIVE;
	const struct frame *site = NULL;

	for (uint32_t i = 0; stack && i < stack->frame_count && best != OWN_PYTHON; i++) {
		enum ownership ownership = ownership_of(&stack->frames[i]);

		if ((!site || ownership > best) && !is_part_of_caller(stack, i)) {
			site = &stack->frames[i];
			best = ownership;
		}
	}
	return site;
}

bool site_is_users(const struct frame *frame)
{
	return ownership_of(frame) == OWN_PYTHON;
}

/* Beyond this frame, a forked child has those of its parent. */
static bool begins_child(const struct frame *frame)
{
	return strcmp(frame->function, "_bootstrap") == 0 &&
	       text_ends_with(frame->file, "/process.py");
}

struct stack own_frames(const struct stack *stack)
{
	struct stack own = { stack->frames };

	while (own.frame_count < stack->frame_count && !begins_child(&own.frames[own.frame_count]))
		own.frame_count++;
	return own;
}

bool stack_has_python(const struct stack *stack)
{
	for (uint32_t i = 0; stack && i < stack->frame_count; i++) {
		if (stack->frames[i].python)
			return true;
	}
	return false;
}

void describe_site(const struct stack *stack, struct buffer *out)
{
	const struct frame *site = call_site(stack);

	if (!site)
		return;
	if (site->python)
		buffer_printf(out, "%s (%s:%u)", site->function, site->file, site->line);
	else if (*site->function)
		buffer_printf(out, "%s (%s)", site->function, path_basename(site->file));
	else
		buffer_printf(out, "%s+0x%" PRIx64, path_basename(site->file), site->offset);
}
