#include "trace/unpacker.h"

#include <fcntl.h>
#include <unistd.h>

#define MOST_KEPT_BYTES (8U << 20)

void unpacker_init(struct unpacker *unpacker, const struct trace_files *files)
{
	*unpacker = (struct unpacker){ files, .spare_fd = -1, .zstd = ZSTD_createDCtx() };
	if (!unpacker->zstd)
		out_of_memory();
}

void unpacker_free(struct unpacker *unpacker)
{
	if (unpacker->spare_fd >= 0)
		close(unpacker->spare_fd);
	unpacker_forget(unpacker);
	buffer_free(&unpacker->kept);
	buffer_free(&unpacker->packed);
	ZSTD_freeDCtx(unpacker->zstd);
}

int unpacker_fd(struct unpacker *unpacker, uint32_t file)
{
	const struct trace_files *files = unpacker->files;

	if (files->fds.items[file] >= 0)
		return files->fds.items[file];
	if (unpacker->spare_fd >= 0 && unpacker->spare_file == file)
		return unpacker->spare_fd;
	if (unpacker->spare_fd >= 0)
		close(unpacker->spare_fd);
	unpacker->spare_file = file;
	unpacker->spare_fd = open(files->files.items[file].path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return unpacker->spare_fd;
}

static bool unpack(struct unpacker *unpacker, uint32_t file, const struct block *block,
		   struct buffer *content)
{
	uint8_t *packed;

	if (block->size > LIMIT_BLOCK_BYTES || block->packed_size > 2 * LIMIT_BLOCK_BYTES)
		return false;
	packed = buffer_reserve(&unpacker->packed, block->packed_size);
	if (read_at(unpacker_fd(unpacker, file), packed, block->packed_size, block->payload) !=
	    block->packed_size)
		return false;
	if (ZSTD_decompressDCtx(unpacker->zstd, buffer_reserve(content, block->size), block->size,
				packed, block->packed_size) != block->size)
		return false;
	content->size = block->size;
	return true;
}

bool unpacker_read(struct unpacker *unpacker, uint32_t file, const struct block *block,
		   struct buffer *content)
{
	const uint64_t key[] = { file, block->offset, block->size };
	const size_t *place = map_find(&unpacker->kept_places, key, sizeof(key));

	content->size = 0;
	if (place) {
		buffer_add(content, unpacker->kept.data + *place, block->size);
		return true;
	}
	if (!unpack(unpacker, file, block, content))
		return false;
	if (unpacker->keeps && content->size &&
	    unpacker->kept.size + MAP_ENTRY_BYTES * map_count(&unpacker->kept_places) +
			    content->size <=
		    MOST_KEPT_BYTES) {
		*(size_t *)map_obtain(&unpacker->kept_places, key, sizeof(key), sizeof(*place),
				      NULL) = unpacker->kept.size;
		buffer_add(&unpacker->kept, content->data, content->size);
	}
	return true;
}

void unpacker_forget(struct unpacker *unpacker)
{
	map_clear(&unpacker->kept_places);
	unpacker->kept.size = 0;
}
