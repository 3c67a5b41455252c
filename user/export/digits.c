#include "export/digits.h"

static inline void add_in_base(struct buffer *out, uint64_t value, unsigned base)
{
	char digits[20];
	size_t at = sizeof(digits);

	do {
		digits[--at] = "0123456789abcdef"[value % base];
		value /= base;
	} while (value);
	buffer_add(out, digits + at, sizeof(digits) - at);
}

void digits_add_uint(struct buffer *out, uint64_t value)
{
	add_in_base(out, value, 10);
}

void digits_add_int(struct buffer *out, int64_t value)
{
	if (value < 0)
		buffer_add(out, "-", 1);
	digits_add_uint(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void digits_add_hex(struct buffer *out, uint64_t value)
{
	buffer_add(out, "0x", 2);
	add_in_base(out, value, 16);
}
