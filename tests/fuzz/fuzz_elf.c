/*
 * A libFuzzer target for all that is read from a file that a traced process maps: headers, symbols,
 * notes, relocations, code and unwind tables.
 */
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "sources/nccl/layout.h"
#include "sources/verbs/provider.h"
#include "target/exits.h"
#include "target/prologue.h"
#include "target/python_build.h"
#include "target/unwind.h"
#include "target/usdt.h"

#define MAX_FUNCTIONS 8
#define LOADED_AT 0x10000000

struct functions {
	struct code_span spans[MAX_FUNCTIONS];
	size_t count;
};

static void note_symbol(void *context, const struct symbol *symbol)
{
	struct functions *functions = context;

	touch(symbol->name);
	if (symbol->function && symbol->size && functions->count < MAX_FUNCTIONS)
		functions->spans[functions->count++] =
			(struct code_span){ symbol->address, symbol->size };
}

static void note_text(void *context, const char *text)
{
	touch(text);
}

static void note_point(void *context, const struct usdt_point *point)
{
	touch(point->provider);
	touch(point->name);
}

static void note_frame(void *context, const struct native_frame *frame)
{
	touch(frame->function);
}

static void read_function(struct binary *binary, const struct code_span *span)
{
	uint8_t code[PROLOGUE_BYTES];
	struct exits exits = { 0 };

	prologue_skip_x86(code, binary_read(binary, span->address, code, sizeof(code)));
	free(binary_function_at(binary, span->address));
	if (exits_find(binary, span, 1, &exits))
		vec_free(&exits.addresses);
}

/* From the end of each function, on a stack whose every word is an address in some function. */
static void unwind(struct binary *binary, const struct functions *functions)
{
	struct map tables = { 0 };
	struct unwinder *unwinder = unwinder_new(&tables, getpid());
	uint64_t offset = binary_code_offset(binary), bias = 0, stack[32];

	unwinder_map(unwinder, LOADED_AT, 2 * (uint64_t)LOADED_AT, offset, binary);
	mapping_bias(binary, LOADED_AT, offset, &bias);
	for (size_t i = 0; i < ARRAY_SIZE(stack); i++) {
		const struct code_span *span = &functions->spans[i % MAX_FUNCTIONS];

		stack[i] = bias + span->address + span->size / 2;
	}
	for (size_t i = 0; i < functions->count; i++) {
		struct stack_copy copy = { 0 };

		for (size_t r = 0; r < STACK_REGISTERS; r++)
			copy.registers.values[r] = r == STACK_PC ? stack[i] : 0x7000000000;
		unwinder_walk(unwinder, &copy,
			      (struct stack_slice){ (const uint8_t *)stack, sizeof(stack) },
			      note_frame, NULL);
	}
	unwinder_free(unwinder);
	map_clear(&tables);
}

static void recognise(struct binary *binary)
{
	struct api_library library = { 0 };
	struct python_build python;
	struct map posts = { 0 };

	python_identify(binary, &python);
	nccl_inspect(binary, &library);
	if (is_verbs_provider(binary))
		verbs_provider_scan(binary, &posts);
	map_clear(&posts);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct functions functions = { 0 };
	int fd = memfd_create("input", 0);
	struct binary *binary;

	if (write(fd, data, size) != (ssize_t)size)
		abort();
	binary = binary_open(fd, "libpython.so");
	if (!binary)
		return 0;
	touch(binary_build_id(binary));
	binary_each_symbol(binary, note_symbol, &functions);
	binary_each_dynamic(binary, DT_NEEDED, note_text, NULL);
	usdt_each(binary, note_point, NULL);
	for (size_t i = 0; i < functions.count; i++)
		read_function(binary, &functions.spans[i]);
	recognise(binary);
	unwind(binary, &functions);
	binary_put(binary);
	return 0;
}
