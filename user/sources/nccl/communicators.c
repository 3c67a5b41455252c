#include "sources/nccl/communicators.h"

#include "base/memory.h"

/* Before it, the hash of a split is made of the parent's and the colour alone. */
#define FIRST_WITH_UNIQUE_SPLITS "2.24"
#define MAX_PART_HASHES 4096

/* The first and the next count of the handle's present user. */
struct numbering {
	uint64_t first, next;
};

struct communicator *communicator_at(struct communicators *all, uint64_t handle)
{
	return map_obtain_id(&all->by_handle, handle, sizeof(struct communicator), NULL);
}

/* NCCL's hash comes first, because a rank that is attached to late has nothing else. */
uint64_t communicator_id(const struct communicator *comm)
{
	const struct creation *creation = &comm->creation;

	if (comm->ambiguous)
		return 0;
	if (creation->id && (creation->hash_repeats || !creation->hash_readable))
		return creation->id;
	return comm->identity.hash;
}

/*
 * All ranks of the parent count its splits alike, but each knows only its own colours. So on an
 * old release every split but the first is taken to repeat a hash.
 */
struct creation creation_of_part(const struct communicator *parent, uint64_t number, uint64_t kind,
				 int64_t color, const char *nccl_version)
{
	const uint64_t parts[] = { parent->creation.id, number, kind, (uint64_t)color };
	bool is_old = strverscmp(nccl_version, FIRST_WITH_UNIQUE_SPLITS) < 0;

	return (struct creation){
		.id = parts[0] ? hash_bytes(parts, sizeof(parts)) : 0,
		.is_part = true,
		.hash_repeats = parent->creation.hash_repeats || (is_old && parts[0] && number > 1),
	};
}

void communicator_end(struct communicator *comm)
{
	struct numbering *numbering;

	*comm = (struct communicator){ .numberings = comm->numberings };
	map_for_each(numbering, &comm->numberings)
		numbering->first = numbering->next;
}

static void take_creation(struct communicator *comm, const struct creation *creation)
{
	comm->creation = *creation;
	comm->seen_created = true;
	comm->identity = (struct nccl_identity){ 0, creation->rank, creation->size };
}

void communicator_create(struct communicator *comm, const struct creation *creation)
{
	communicator_end(comm);
	take_creation(comm, creation);
}

/* Of several at once, which is which cannot be told. */
void communicator_expect(struct communicators *all, const struct creation *creation)
{
	bool is_part = creation->is_part && (!all->pending_count || all->pending.is_part);

	all->pending = all->pending_count++ ? (struct creation){ .is_part = is_part } : *creation;
}

static bool was_hash_of_part(struct communicators *all, uint64_t hash)
{
	bool added = false;

	if (map_count(&all->part_hashes) >= MAX_PART_HASHES)
		map_clear(&all->part_hashes);
	map_obtain_id(&all->part_hashes, hash, 0, &added);
	return !added;
}

/* A communicator that is still being built reads as zeros, and a wrong pointer as anything. */
void communicator_update(struct communicators *all, struct communicator *comm,
			 struct nccl_identity read, bool seen_whole)
{
	bool is_valid = read.rank >= 0 && read.rank < read.size;

	if (is_valid && read.hash && comm->identity.hash && read.hash != comm->identity.hash)
		communicator_end(comm);
	if (seen_whole && !comm->seen_created && !comm->identity.size && all->pending_count) {
		take_creation(comm, &all->pending);
		all->pending_count--;
	}
	if (!is_valid)
		return;
	if (read.hash && !comm->identity.hash && comm->creation.is_part)
		comm->creation.hash_repeats |= was_hash_of_part(all, read.hash);
	comm->introduced &= !read.hash || comm->identity.hash;
	comm->identity = (struct nccl_identity){ read.hash ? read.hash : comm->identity.hash,
						 read.rank, read.size };
}

static bool have_one_id(const struct communicator *a, const struct communicator *b)
{
	if (a->creation.id && b->creation.id)
		return a->creation.id == b->creation.id;
	return a->identity.hash && a->identity.hash == b->identity.hash;
}

enum introduction communicator_introduce(struct communicators *all, struct communicator *comm)
{
	enum introduction result = INTRODUCED_ALONE;
	struct communicator *other;

	if (comm->introduced || !comm->identity.size)
		return INTRODUCED_BEFORE;
	comm->introduced = true;
	map_for_each(other, &all->by_handle) {
		if (other == comm || !have_one_id(comm, other))
			continue;
		if (other->identity.size == comm->identity.size &&
		    other->identity.rank != comm->identity.rank)
			result = INTRODUCED_AMONG_SEVERAL;
		else
			comm->ambiguous = other->ambiguous = true;
	}
	return result;
}

uint64_t communicator_number(struct communicator *comm, uint64_t kind, uint64_t peer,
			     uint64_t before)
{
	const uint64_t key[] = { kind, peer };
	struct numbering *numbering =
		map_obtain(&comm->numberings, key, sizeof(key), sizeof(*numbering), NULL);

	numbering->next = MAX(numbering->next, before + 1);
	return before >= numbering->first ? before - numbering->first + 1 : 0;
}

void communicators_free(struct communicators *all)
{
	struct communicator *comm;

	map_for_each(comm, &all->by_handle)
		map_clear(&comm->numberings);
	map_clear(&all->by_handle);
	map_clear(&all->part_hashes);
}
