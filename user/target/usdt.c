#include "target/usdt.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"

#define NT_STAPSDT 3

#if defined(__x86_64__)
/* In the order of struct pt_regs: the whole register, and its lower half. */
static const char *const registers[][2] = {
	{ "r15", "r15d" }, { "r14", "r14d" }, { "r13", "r13d" }, { "r12", "r12d" },
	{ "rbp", "ebp" },  { "rbx", "ebx" },  { "r11", "r11d" }, { "r10", "r10d" },
	{ "r9", "r9d" },   { "r8", "r8d" },   { "rax", "eax" },	 { "rcx", "ecx" },
	{ "rdx", "edx" },  { "rsi", "esi" },  { "rdi", "edi" },	 [19] = { "rsp", "esp" },
};

/* "-4@%ebx" or "-4@112(%rsp)" */
static int parse_argument(const char *text, struct usdt_point *point)
{
	char name[8];

	point->in_memory = sscanf(text, "%*d@%hd(%%%7[a-z0-9])", &point->offset, name) == 2 ||
			   sscanf(text, "%*d@(%%%7[a-z0-9])", name) == 1;
	if (!point->in_memory && sscanf(text, "%*d@%%%7[a-z0-9]", name) != 1)
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(registers); i++) {
		if (registers[i][0] &&
		    (strcmp(name, registers[i][0]) == 0 || strcmp(name, registers[i][1]) == 0))
			return (int)i;
	}
	return -1;
}
#else
/* "-4@x19" or "-4@[sp, 112]" */
static int parse_argument(const char *text, struct usdt_point *point)
{
	unsigned number;
	char name[8];

	point->in_memory = sscanf(text, "%*d@[%7[a-z0-9], %hd]", name, &point->offset) >= 1;
	if (!point->in_memory && sscanf(text, "%*d@%7[a-z0-9]", name) != 1)
		return -1;
	if (strcmp(name, "sp") == 0)
		return 31;
	return sscanf(name, "%*[xw]%u", &number) == 1 && number < 31 ? (int)number : -1;
}
#endif

/* Three addresses, then the provider, the name and the arguments. */
static bool parse_note(const char *note, size_t size, struct usdt_point *point)
{
	const char *texts[3], *end = note + size;
	uint64_t addresses[3];
	int place;

	if (size <= sizeof(addresses) || end[-1])
		return false;
	memcpy(addresses, note, sizeof(addresses));
	note += sizeof(addresses);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++, note += strlen(note) + 1) {
		if (note >= end)
			return false;
		texts[i] = note;
	}
	*point = (struct usdt_point){ texts[0], texts[1], addresses[0], addresses[2] };
	place = parse_argument(texts[2], point);
	point->has_argument = place >= 0;
	point->place = MAX(place, 0) * sizeof(uint64_t);
	return true;
}

struct visitor {
	void (*visit)(void *context, const struct usdt_point *point);
	void *context;
};

static void visit_note(void *context, const struct note *note)
{
	const struct visitor *visitor = context;
	struct usdt_point point;

	if (note->type == NT_STAPSDT && strcmp(note->owner, "stapsdt") == 0 &&
	    parse_note(note->data, note->size, &point))
		visitor->visit(visitor->context, &point);
}

void usdt_each(const struct binary *binary,
	       void (*visit)(void *context, const struct usdt_point *point), void *context)
{
	binary_each_note(binary, ".note.stapsdt", visit_note, &(struct visitor){ visit, context });
}
