#include "sources/torch/gloo_groups.h"

#include <inttypes.h>

#include "base/text.h"
#include "capture/capture.h"
#include "target/offload.h"
#include "target/procfs.h"

#define MAX_ATTEMPTS 3

struct known_group {
	struct range_group group;
	uint64_t last_seq;
	int attempts;
};

struct group_read {
	pid_t pid;
	struct process_group group;
	uint64_t network;
	bool found;
};

static void read_group(void *data)
{
	struct group_read *read = data;

	read->found = gloo_group_read(read->pid, &read->group);
	read->network = network_namespace_of(read->pid);
}

static bool is_loopback(const char *rendezvous)
{
	return text_starts_with(rendezvous, "127.") || text_starts_with(rendezvous, "localhost:") ||
	       text_starts_with(rendezvous, "::1:");
}

/* Members find each other under one prefix of one store, so no other group can have both. */
static uint64_t id_of(const struct group_read *read, const struct capture *capture)
{
	const struct process_group *group = &read->group;
	bool is_local = is_loopback(group->rendezvous);
	char *text = xasprintf(
		"%s %" PRIx64 " %d %s %" PRIu64, group->rendezvous, group->prefix_hash, group->size,
		is_local ? capture_info(capture)->boot_id : "", is_local ? read->network : 0);
	uint64_t id = hash_bytes(text, strlen(text));

	free(text);
	return id;
}

static void identify(struct range_group *group, struct capture *capture,
		     struct traced_process *process, const struct gloo_enqueue *enqueue)
{
	static const struct offload_kind kind = { read_group };
	pid_t pid = process->process.pid;
	struct group_read *read = offload_new(&kind, (uint64_t)pid, sizeof(*read));
	struct membership member = { (int32_t)enqueue->rank_and_size,
				     (int32_t)(enqueue->rank_and_size >> 32) };

	if (member.rank < 0 || member.rank >= member.size)
		member.size = 0;
	*read = (struct group_read){ pid, { enqueue->address } };
	group->id = 0;
	/* By now another group may have that address. */
	if (offload_run(read) && read->found &&
	    (!member.size ||
	     (member.rank == read->group.rank && member.size == read->group.size))) {
		member = (struct membership){ read->group.rank, read->group.size };
		text_copy(member.name, sizeof(member.name), read->group.rendezvous);
		group->id = id_of(read, capture);
		group->names = read->group.names;
	}
	offload_free(read);
	group->rank = member.rank;
	group->size = member.size;
	if (member.size)
		capture_note_communicator(capture, process, &member, enqueue->time);
}

struct range_group gloo_group_of(struct map *groups, struct capture *capture,
				 struct traced_process *process, const struct gloo_enqueue *enqueue)
{
	bool added;
	struct known_group *known = map_obtain_id(groups, enqueue->address, sizeof(*known), &added);

	if (added)
		known->group.number = (int64_t)map_count(groups) - 1;
	/* A group that takes over an address counts from the start again. */
	if (enqueue->seq < known->last_seq || enqueue->seq == 1)
		known->attempts = 0;
	known->last_seq = enqueue->seq;
	if (!known->attempts || (!known->group.id && known->attempts < MAX_ATTEMPTS)) {
		known->attempts++;
		identify(&known->group, capture, process, enqueue);
	}
	return known->group;
}
