/*
 * Apart from binary.c because libiberty's header claims the names of base/memory.h.
 *
 * A mangled name can refer back to its own parts, so that a few hundred bytes stand for terabytes.
 * Hence the limits on the tree, which libiberty walks before it prints, and on the text.
 */
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "target/binary.h"

#define MAX_PARTS 65536
#define MAX_TEXT_BYTES (256 << 10)

/*
 * libiberty's own limit refuses any name over 1 KB, as many kernels' are. SYMBOL_NAME_LIMIT bounds
 * its use of the stack instead.
 */
#define OPTIONS (DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT)

struct tree {
	void *parts; /* libiberty allocates two for each byte of the name */
	size_t bytes, visited;
};

static bool is_small(struct tree *tree, const struct demangle_component *part)
{
	const struct demangle_component *left;

	if (!part)
		return true;
	if (++tree->visited > MAX_PARTS)
		return false;
	switch (part->type) {
	case DEMANGLE_COMPONENT_CHARACTER:
	case DEMANGLE_COMPONENT_CTOR:
	case DEMANGLE_COMPONENT_DTOR:
	case DEMANGLE_COMPONENT_EXTENDED_OPERATOR:
	case DEMANGLE_COMPONENT_FIXED_TYPE:
	case DEMANGLE_COMPONENT_FUNCTION_PARAM:
	case DEMANGLE_COMPONENT_NUMBER:
	case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
	case DEMANGLE_COMPONENT_UNNAMED_TYPE:
		return true;
	case DEMANGLE_COMPONENT_DEFAULT_ARG:
	case DEMANGLE_COMPONENT_LAMBDA:
		return is_small(tree, part->u.s_unary_num.sub);
	default:
		/*
		 * The other leaves, whose kinds grow with each release, point to a text or a table.
		 */
		left = part->u.s_binary.left;
		if (left && (uintptr_t)left - (uintptr_t)tree->parts >= tree->bytes)
			return true;
		return is_small(tree, left) && is_small(tree, part->u.s_binary.right);
	}
}

struct printing {
	struct buffer text;
	jmp_buf too_long;
};

static void add_text(const char *text, size_t size, void *context)
{
	struct printing *printing = context;

	if (printing->text.size + size > MAX_TEXT_BYTES)
		longjmp(printing->too_long, 1);
	buffer_add(&printing->text, text, size);
}

/* This printer of libiberty's allocates nothing, so it is safe to leave by a jump. */
static bool print(struct demangle_component *root, struct printing *printing)
{
	if (setjmp(printing->too_long))
		return false;
	return cplus_demangle_print_callback(OPTIONS, root, add_text, printing);
}

char *demangle(const char *name)
{
	size_t length = strlen(name);
	struct tree tree = { .bytes = 2 * length * sizeof(struct demangle_component) };
	struct demangle_component *root = NULL;
	struct printing printing = { 0 };

	if (length < SYMBOL_NAME_LIMIT)
		root = cplus_demangle_v3_components(name, OPTIONS, &tree.parts);
	if (!root || !is_small(&tree, root) || !print(root, &printing)) {
		printing.text.size = 0;
		buffer_add_text(&printing.text, name);
	}
	free(tree.parts);
	return buffer_text(&printing.text);
}
