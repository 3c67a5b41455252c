#include "target/environment.h"

#include "base/map.h"
#include "target/identity.h"
#include "target/memory.h"

#define ENTRIES_A_READ 256
#define MAX_ENTRIES 32768 /* Kubernetes gives a pod several for each service */
#define NAME_LIMIT 32

/* Returns false unless the list's end was reached. */
static bool read_entries(pid_t pid, uint64_t list, struct buffer *entries)
{
	const size_t size = ENTRIES_A_READ * sizeof(uint64_t);

	while (entries->size < MAX_ENTRIES * sizeof(uint64_t)) {
		uint64_t part[ENTRIES_A_READ];
		size_t got = target_read(pid, list + entries->size, part, size);

		for (size_t i = 0; i < got / sizeof(*part); i++) {
			if (!part[i])
				return true;
			buffer_add(entries, &part[i], sizeof(*part));
		}
		if (got < size)
			return false;
	}
	return false;
}

static void add_if_kept(pid_t pid, uint64_t entry, struct buffer *out)
{
	char text[NAME_LIMIT + IDENTITY_VALUE_LIMIT + 1];

	if (target_read_text(pid, entry, text, NAME_LIMIT) && identity_keeps(text) &&
	    target_read_text(pid, entry, text, sizeof(text)))
		buffer_add(out, text, strlen(text) + 1);
}

void environment_read(pid_t pid, uint64_t address, uint64_t *version, struct buffer *out)
{
	struct buffer entries = { 0 };
	uint64_t list = 0;

	/* setenv() gives each new value an address of its own, so the list tells of any change. */
	if (address && target_read(pid, address, &list, sizeof(list)) && list &&
	    read_entries(pid, list, &entries) &&
	    *version != hash_bytes(entries.data, entries.size)) {
		*version = hash_bytes(entries.data, entries.size);
		for (size_t i = 0; i < entries.size / sizeof(uint64_t); i++)
			add_if_kept(pid, ((const uint64_t *)entries.data)[i], out);
	}
	buffer_free(&entries);
}
