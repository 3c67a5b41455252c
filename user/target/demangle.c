/*
 * Apart from binary.c because libiberty's header claims the names of base/memory.h.
 *
 * A mangled name can refer back to its own parts, so that a few hundred bytes stand for terabytes.
 * Hence the limits on the tree, which libiberty walks before it prints, and on the text.
 */
#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "target/binary.h"

#define STUB "__device_stub_"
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

/* NULL if it is no C++ name, or too large. */
static char *try_demangle(const char *name)
{
	size_t length = strlen(name);
	struct tree tree = { .bytes = 2 * length * sizeof(struct demangle_component) };
	struct demangle_component *root = NULL;
	struct printing printing = { 0 };
	bool printed;

	if (length < SYMBOL_NAME_LIMIT)
		root = cplus_demangle_v3_components(name, OPTIONS, &tree.parts);
	printed = root && is_small(&tree, root) && print(root, &printing);
	free(tree.parts);
	if (printed)
		return buffer_text(&printing.text);
	buffer_free(&printing.text);
	return NULL;
}

/* For what libiberty cannot read, such as nvcc's own lambdas: the name without its arguments. */
static char *demangle_start(const char *name)
{
	const char *names = name + strlen("_Z") + (name[2] == 'N'), *end = names;
	struct buffer text = { 0 };
	char *rest, *plain;
	size_t length;

	while (isdigit((unsigned char)*end) && (length = strtoul(end, &rest, 10)) <= strlen(rest))
		end = rest + length;
	buffer_printf(&text, "_ZN%.*sE", (int)(end - names), names);
	plain = try_demangle(buffer_text(&text));
	if (!plain) {
		buffer_free(&text);
		return NULL;
	}
	text.size = 0;
	buffer_printf(&text, "%s<...>", plain);
	free(plain);
	return buffer_text(&text);
}

/* The stub's parameters are the kernel's, and still name its functor. */
static char *demangle_partly(const char *kernel, const char *stub)
{
	char *start = demangle_start(kernel), *whole = start ? try_demangle(stub) : NULL;
	struct buffer text = { 0 };

	if (!whole || !strchr(whole, '(')) {
		free(whole);
		return start;
	}
	buffer_printf(&text, "%s%s", start, strchr(whole, '('));
	free(start);
	free(whole);
	return buffer_text(&text);
}

/* nvcc names the host's stub of a kernel _ZL<length>__device_stub_<the kernel's mangled name>... */
static char *kernel_of_stub(const char *name)
{
	struct buffer kernel = { 0 };
	size_t length, prefix = strlen(STUB);
	char *rest, *plain;

	if (strncmp(name, "_Z", 2) != 0)
		return NULL;
	length = strtoul(name + 2 + (name[2] == 'L'), &rest, 10);
	if (strncmp(rest, STUB "_Z", prefix + 2) != 0 || length <= prefix || length > strlen(rest))
		return NULL;
	buffer_add(&kernel, rest + prefix, length - prefix);
	plain = try_demangle(buffer_text(&kernel));
	if (!plain)
		plain = demangle_partly(buffer_text(&kernel), name);
	buffer_free(&kernel);
	return plain;
}

static void remove_first(char *text, const char *word)
{
	char *found = strstr(text, word);

	if (found)
		memmove(found, found + strlen(word), strlen(found + strlen(word)) + 1);
}

char *demangle(const char *name)
{
	struct buffer copy = { 0 };
	char *plain = kernel_of_stub(name);

	if (!plain)
		plain = try_demangle(name);
	if (!plain) {
		buffer_add_text(&copy, name);
		return buffer_text(&copy);
	}
	/* Other stubs have these before the kernel's plain name. */
	remove_first(plain, "__wrapper" STUB);
	remove_first(plain, STUB "_");
	return plain;
}
