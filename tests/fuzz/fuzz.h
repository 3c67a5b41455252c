/* What the libFuzzer targets share. */
#pragma once

#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Has the sanitizer check every byte of a text that the code under test handed out. */
static inline void touch(const char *text)
{
	volatile size_t length = strlen(text);

	(void)length;
}
