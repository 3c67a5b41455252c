#include "export/perfetto/proto.h"

#include "export/fields.h"

void proto_end_long(struct buffer *out, size_t start)
{
	size_t length = out->size - start, more;
	uint8_t prefix[PROTO_MAX_VARINT];

	more = (size_t)(proto_put_varint(prefix, length) - prefix) - 1;
	buffer_reserve(out, more);
	memmove(out->data + start + more, out->data + start, length);
	memcpy(out->data + start - 1, prefix, more + 1);
	out->size += more;
}

void proto_fixed64(struct buffer *out, uint32_t field, uint64_t value)
{
	uint8_t *at = buffer_reserve(out, PROTO_MAX_VARINT + sizeof(value));

	at = proto_put_varint(at, field << 3 | WIRE_FIXED64);
	for (size_t i = 0; i < sizeof(value); i++)
		*at++ = (uint8_t)(value >> 8 * i);
	out->size = (size_t)(at - out->data);
}

void proto_double(struct buffer *out, uint32_t field, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	proto_fixed64(out, field, bits);
}

void proto_string(struct buffer *out, uint32_t field, const char *text)
{
	size_t start = proto_begin(out, field);

	add_valid_utf8(out, text);
	proto_end(out, start);
}
