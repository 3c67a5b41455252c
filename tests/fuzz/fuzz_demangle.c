/* A libFuzzer target for the names of symbols, which a traced program chooses. */
#include "base/buffer.h"
#include "base/memory.h"
#include "fuzz.h"
#include "target/binary.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buffer name = { 0 };

	buffer_add(&name, data, size);
	free(demangle(buffer_text(&name)));
	buffer_free(&name);
	return 0;
}
