#include "trace/block.h"

#include <errno.h>
#include <unistd.h>

#include "base/memory.h"
#include "trace/format.h"

#define HEADER_SIZE_LIMIT 256

/* A zstd skippable frame, its size, and our signature. */
static const uint8_t magic[] = { 0x53, 0x2a, 0x4d, 0x18, 0, 0, 0, 0, 'S', 'L', 'T', 'R' };

enum {
	MAGIC_SIZE_AT = 4,
	MAGIC_SIGNATURE_AT = 8
};

static uint32_t crc32_of(const uint8_t *data, size_t size)
{
	uint32_t crc = UINT32_MAX;

	while (size--) {
		crc ^= *data++;
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
	}
	return ~crc;
}

static void store(uint8_t *at, size_t size, uint64_t value)
{
	for (size_t i = 0; i < size; i++)
		at[i] = (uint8_t)(value >> 8 * i);
}

static uint64_t load(const uint8_t *at, size_t size)
{
	uint64_t value = 0;

	while (size--)
		value = value << 8 | at[size];
	return value;
}

void block_encode(const struct block *block, uint8_t header[BLOCK_HEADER_SIZE])
{
	memset(header, 0, BLOCK_HEADER_SIZE);
	memcpy(header, magic, sizeof(magic));
	store(header + MAGIC_SIZE_AT, 4, BLOCK_HEADER_SIZE - 8);
	store(header + 12, 2, block->version);
	store(header + 14, 2, block->flags);
	store(header + 16, 8, block->capture_id);
	store(header + 24, 8, (uint64_t)block->chunk_time);
	store(header + 32, 8, (uint64_t)block->earliest);
	store(header + 40, 8, (uint64_t)block->latest);
	store(header + 48, 4, block->chunk_id);
	store(header + 52, 4, block->chunk_number);
	store(header + 56, 4, block->number);
	store(header + 60, 4, block->packed_size);
	store(header + 64, 4, block->size);
	store(header + 68, 4, block->previous_blocks);
	store(header + BLOCK_HEADER_SIZE - 4, 4, crc32_of(header, BLOCK_HEADER_SIZE - 4));
}

bool block_has_magic(const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < MIN(size, sizeof(magic)); i++) {
		if (bytes[i] != magic[i] && (i < MAGIC_SIZE_AT || i >= MAGIC_SIGNATURE_AT))
			return false;
	}
	return size > 0;
}

static bool decode(const uint8_t *header, size_t have, uint64_t offset, struct block *block)
{
	uint64_t size;

	if (have < BLOCK_HEADER_SIZE || !block_has_magic(header, have))
		return false;
	size = load(header + MAGIC_SIZE_AT, 4) + 8;
	if (size < BLOCK_HEADER_SIZE || size > MIN(have, HEADER_SIZE_LIMIT) ||
	    load(header + size - 4, 4) != crc32_of(header, size - 4))
		return false;
	*block = (struct block){
		.version = (uint16_t)load(header + 12, 2),
		.flags = (uint16_t)load(header + 14, 2),
		.capture_id = load(header + 16, 8),
		.chunk_time = (int64_t)load(header + 24, 8),
		.earliest = (int64_t)load(header + 32, 8),
		.latest = (int64_t)load(header + 40, 8),
		.chunk_id = (uint32_t)load(header + 48, 4),
		.chunk_number = (uint32_t)load(header + 52, 4),
		.number = (uint32_t)load(header + 56, 4),
		.packed_size = (uint32_t)load(header + 60, 4),
		.size = (uint32_t)load(header + 64, 4),
		.previous_blocks = (uint32_t)load(header + 68, 4),
		.offset = offset,
		.payload = offset + size,
	};
	return time_is_valid(block->chunk_time) && time_is_valid(block->earliest) &&
	       time_is_valid(block->latest);
}

size_t read_at(int fd, void *data, size_t size, uint64_t offset)
{
	size_t done = 0;

	while (done < size) {
		ssize_t got = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));

		if (got < 0 && errno == EINTR)
			continue;
		if (got <= 0)
			break;
		done += (size_t)got;
	}
	return done;
}

static bool is_whole(const struct block *block, const struct block_walk *walk)
{
	return block->payload + block->packed_size <= walk->end;
}

static bool search(const struct block_walk *walk, int fd, struct block *block)
{
	enum {
		STRIDE = 16384
	};
	uint8_t window[STRIDE + HEADER_SIZE_LIMIT];

	for (uint64_t base = walk->rescan ? walk->rescan : walk->next; base < walk->end;
	     base += STRIDE) {
		size_t have = read_at(fd, window, sizeof(window), base);
		const uint8_t *at = window, *stop = window + MIN(have, STRIDE);

		for (; (at = memchr(at, magic[0], (size_t)(stop - at))); at++) {
			size_t skip = (size_t)(at - window);

			if (decode(at, have - skip, base + skip, block) && is_whole(block, walk))
				return true;
		}
	}
	return false;
}

bool block_next(struct block_walk *walk, int fd, struct block *block)
{
	uint8_t header[HEADER_SIZE_LIMIT];
	size_t have;

	walk->skipped = false;
	if (walk->next >= walk->end)
		return false;
	have = read_at(fd, header, sizeof(header), walk->next);
	if (!decode(header, have, walk->next, block) || !is_whole(block, walk)) {
		walk->skipped = true;
		if (!search(walk, fd, block))
			return false;
	}
	/* A frame that was cut short, with another file appended, holds the next header. */
	walk->rescan = block->payload;
	walk->next = block->payload + block->packed_size;
	return true;
}
