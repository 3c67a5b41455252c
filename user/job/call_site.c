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
	static const char *const packages[] = { "/site-packages/", "/dist-packages/",
						"/lib/python3", "<frozen " };
	static const char *const libraries[] = { "libcuda.",	"libcudart.", "libnccl.",
						 "libibverbs.", "libc.",      "libpthread",
						 "[vdso]" };

	for (size_t i = 0; frame->python && i < ARRAY_SIZE(packages); i++) {
		if (strstr(frame->file, packages[i]))
			return LIBRARY_PYTHON;
	}
	if (frame->python)
		return site_is_generated(frame) ? LIBRARY_PYTHON : OWN_PYTHON;
	if (strcmp(frame->function, FUNCTION_STUB) == 0)
		return LIBRARY_NATIVE;
	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++) {
		if (text_starts_with(path_basename(frame->file), libraries[i]))
			return LIBRARY_NATIVE;
	}
	return OWN_NATIVE;
}

const struct frame *call_site(const struct stack *stack)
{
	enum ownership best = LIBRARY_NATIVE;
	const struct frame *site = NULL;

	for (uint32_t i = 0; stack && i < stack->frame_count && best != OWN_PYTHON; i++) {
		enum ownership ownership = ownership_of(&stack->frames[i]);

		if (!site || ownership > best) {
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
