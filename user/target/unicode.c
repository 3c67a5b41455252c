#include "target/unicode.h"

#include <string.h>

static void add_utf8(struct buffer *out, uint32_t point)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	unsigned more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
	uint8_t bytes[4];

	/* Python keeps a byte of a file name that is not UTF-8 as a lone surrogate. */
	if (point >= 0xdc80 && point <= 0xdcff)
		more = 0;
	for (unsigned i = more; i; i--, point >>= 6)
		bytes[i] = 0x80 | (point & 0x3f);
	bytes[0] = leads[more] | point;
	buffer_add(out, bytes, more + 1);
}

void unicode_to_utf8(struct buffer *out, const void *text, size_t count, size_t width)
{
	for (size_t i = 0; i < count; i++) {
		uint32_t point = 0;

		memcpy(&point, (const char *)text + i * width, width);
		if (!point)
			return;
		add_utf8(out, point);
	}
}
