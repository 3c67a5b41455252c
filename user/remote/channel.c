#include "remote/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MARK_SIZE (sizeof(MESSAGE_MARK) - 1)
#define SIZE_DIGITS 8
#define HEADER_SIZE (MARK_SIZE + 1 + SIZE_DIGITS)
#define READ_SIZE 32768

void close_once(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static void drop_front(struct buffer *buffer, size_t size)
{
	if (size)
		memmove(buffer->data, buffer->data + size, buffer->size - size);
	buffer->size -= size;
}

void channel_send(struct channel *channel, enum message_type type, const void *data, size_t size)
{
	buffer_printf(&channel->unsent, MESSAGE_MARK "%c%0*zx", type, SIZE_DIGITS, size);
	buffer_add(&channel->unsent, data, size);
	channel_flush(channel);
}

void channel_printf(struct channel *channel, enum message_type type, const char *format, ...)
{
	struct buffer text = { 0 };
	va_list args;

	va_start(args, format);
	buffer_vprintf(&text, format, args);
	va_end(args);
	channel_send(channel, type, buffer_text(&text), text.size);
	buffer_free(&text);
}

void channel_flush(struct channel *channel)
{
	struct buffer *unsent = &channel->unsent;
	ssize_t wrote = channel->out >= 0 && unsent->size
				? write(channel->out, unsent->data, unsent->size)
				: 0;

	if (wrote < 0 && errno != EAGAIN && errno != EINTR)
		close_once(&channel->out);
	if (wrote > 0)
		drop_front(unsent, (size_t)wrote);
	if (channel->out < 0)
		unsent->size = 0;
}

bool channel_fill(struct channel *channel)
{
	ssize_t got;

	drop_front(&channel->received, channel->taken);
	channel->taken = 0;
	got = read(channel->in, buffer_reserve(&channel->received, READ_SIZE), READ_SIZE);
	if (got > 0)
		channel->received.size += (size_t)got;
	else if (got == 0 || (errno != EAGAIN && errno != EINTR))
		close_once(&channel->in);
	return got > 0;
}

static bool read_header(const uint8_t *header, struct message *message)
{
	char digits[SIZE_DIGITS + 1] = "";

	if (memcmp(header, MESSAGE_MARK, MARK_SIZE) != 0)
		return false;
	memcpy(digits, header + MARK_SIZE + 1, SIZE_DIGITS);
	message->type = header[MARK_SIZE];
	message->size = strtoul(digits, NULL, 16);
	return strspn(digits, "0123456789abcdef") == SIZE_DIGITS && message->size <= MESSAGE_LIMIT;
}

bool channel_next(struct channel *channel, struct message *message)
{
	const struct buffer *received = &channel->received;

	for (; channel->taken + HEADER_SIZE <= received->size; channel->taken++) {
		const uint8_t *header = received->data + channel->taken;

		if (!read_header(header, message))
			continue;
		if (channel->taken + HEADER_SIZE + message->size > received->size)
			return false;
		channel->payload.size = 0;
		buffer_add(&channel->payload, header + HEADER_SIZE, message->size);
		channel->taken += HEADER_SIZE + message->size;
		message->data = buffer_text(&channel->payload);
		return true;
	}
	return false;
}

void channel_close(struct channel *channel)
{
	close_once(&channel->in);
	close_once(&channel->out);
	buffer_free(&channel->received);
	buffer_free(&channel->payload);
	buffer_free(&channel->unsent);
	channel->taken = 0;
}
