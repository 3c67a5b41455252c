/* Follows each rank through each communicator's sequence, and notes where ranks first differ. */
#include <inttypes.h>

#include "analysis/label.h"
#include "base/text.h"
#include "job/model.h"

/* A rank can be this far ahead of another and still be compared with it. */
#define SLOTS 512
#define COMM_LIMIT 4096
#define VARIANT_LIMIT 8
#define PEER_LIMIT 4096

bool operations_equal(const struct operation *a, const struct operation *b)
{
	return a->name == b->name && a->count == b->count && a->dtype == b->dtype &&
	       a->reduction == b->reduction && a->root == b->root;
}

void describe_operation(const struct operation *operation, struct buffer *out)
{
	buffer_add_text(out, operation->name ? operation->name : "nothing");
	if (!operation->name || operation->count < 0)
		return;
	buffer_printf(out, "(%s x %s", format_count((uint64_t)operation->count).text,
		      operation->dtype);
	if (*operation->reduction)
		buffer_printf(out, ", %s", operation->reduction);
	if (operation->root >= 0)
		buffer_printf(out, ", root %" PRId64, operation->root);
	buffer_add_text(out, ")");
}

/*
 * gloo's groups are numbered by each process for itself, in order of first use. So only those of
 * the whole job can be told to be the same, and only by ranks that were seen from their start.
 */
static bool name_communicator(const struct job_process *process, const struct event *event,
			      struct buffer *name)
{
	int at = type_field(event->type, FIELD_COMM);

	name->size = 0;
	if (event->type->kind == KIND_RANGE) {
		if (process->attached ||
		    event_int(event, FIELD_NRANKS, 0) != process->job->world_size)
			return false;
		buffer_printf(name, "gloo group %" PRId64, event_int(event, FIELD_GROUP, 0));
		return true;
	}
	if (!event_has_at(event, at) || event->type->fields[at].type == VALUE_TEXT)
		return false;
	buffer_printf(name, "0x%" PRIx64, event->values[at].u);
	return true;
}

static struct member *member_of(struct diagnosis *diagnosis, struct job_process *process,
				const struct event *event)
{
	struct buffer *name = &diagnosis->scratch;
	struct map *comms = &process->job->comms;
	struct communicator *comm;
	struct member *member;
	bool added;

	if (!name_communicator(process, event, name))
		return NULL;
	comm = map_find(comms, name->data, name->size);
	if (!comm && map_count(comms) >= COMM_LIMIT)
		return NULL;
	if (!comm) {
		comm = map_obtain(comms, name->data, name->size, sizeof(*comm), NULL);
		comm->name = map_key(comm);
		comm->size = event_int(event, FIELD_COMM_SIZE, event_int(event, FIELD_NRANKS, -1));
	}
	member = map_obtain_id(&process->members, (uintptr_t)comm, sizeof(*member), &added);
	if (added) {
		comm->members++;
		member->comm = comm;
		member->comm_rank = event_int(event, FIELD_COMM_RANK, process->rank);
		member->seq = -1;
		member->counted = !process->attached;
	}
	/* Ranks that their launcher forked have no variable to say who they are. */
	if (process->rank < 0 && member->comm_rank <= INT32_MAX)
		process->rank = (int32_t)MAX(member->comm_rank, -1);
	/* One process that drives several GPUs is followed through the first of them. */
	return event_int(event, FIELD_COMM_RANK, member->comm_rank) == member->comm_rank ? member
											 : NULL;
}

static void note_divergence(struct communicator *comm, const struct sequence_slot *slot,
			    const struct variant *variant)
{
	if (!comm->variants.count || slot->seq < comm->divergence) {
		comm->divergence = slot->seq;
		comm->variants.count = 0;
		*vec_add(&comm->variants) = slot->first;
	}
	if (slot->seq != comm->divergence)
		return;
	vec_for_each(known, &comm->variants) {
		if (operations_equal(&known->operation, &variant->operation)) {
			known->ranks++;
			return;
		}
	}
	if (comm->variants.count < VARIANT_LIMIT)
		*vec_add(&comm->variants) = *variant;
}

static void compare_with_others(struct communicator *comm, int64_t seq,
				const struct variant *variant)
{
	struct sequence_slot *slot;

	if (!comm->slots)
		comm->slots = xcalloc(SLOTS, sizeof(*comm->slots));
	slot = &comm->slots[seq % SLOTS];
	if (!slot->first.ranks || slot->seq < seq)
		*slot = (struct sequence_slot){ seq, *variant };
	else if (slot->seq > seq)
		return;
	else if ((comm->variants.count && comm->divergence == seq) ||
		 !operations_equal(&slot->first.operation, &variant->operation))
		note_divergence(comm, slot, variant);
	else
		slot->first.ranks++;
}

static void take_collective(struct diagnosis *diagnosis, struct job_process *process,
			    struct member *member, const struct event *event, int64_t seq)
{
	struct job *job = process->job;
	const char *name = event_name(event);
	struct variant variant = {
		.operation = { job_text(job, strcmp(name, "ncclBcast") ? name : "ncclBroadcast"),
			       job_text(job, event_label(event, FIELD_DTYPE)),
			       job_text(job, event_label(event, FIELD_OP)),
			       event_int(event, FIELD_COUNT, -1),
			       event_int(event, FIELD_ROOT, -1) },
		.ranks = 1,
		.rank = process->rank,
		.pid = process->pid,
		.host = process->host,
		.time = event->ts,
		.run = seq == member->seq + 1 ? member->run : 0,
		.before = member->last,
	};

	diagnosis->scratch.size = 0;
	describe_site(event->stack, &diagnosis->scratch);
	variant.where = job_text(job, buffer_text(&diagnosis->scratch));
	member->run = operations_equal(&member->last, &variant.operation) ? variant.run + 1 : 1;
	member->last = variant.operation;
	member->seq = seq;
	member->time = event->ts;
	member->where = variant.where;
	if (!member->counted)
		return;
	process->history.current.key =
		(hash_bytes(member->comm->name, strlen(member->comm->name)) + (uint64_t)seq * 2) |
		1;
	compare_with_others(member->comm, seq, &variant);
}

static void take_exchange(struct member *member, const struct event *event, int64_t seq)
{
	struct exchange *exchange;

	if (map_count(&member->peers) >= PEER_LIMIT)
		return;
	exchange = map_obtain_id(&member->peers, (uint64_t)event_int(event, FIELD_PEER, -1),
				 sizeof(*exchange), NULL);
	*(text_ends_with(event->type->name, "Send") ? &exchange->sends : &exchange->receives) = seq;
}

void comm_take(struct diagnosis *diagnosis, struct job_process *process, const struct event *event,
	       enum role role)
{
	struct member *member = member_of(diagnosis, process, event);
	int64_t seq = event_int(event, FIELD_SEQ, -1);
	const char *name = event->type->name;

	if (!member)
		return;
	if (role == ROLE_COMM) {
		bool ends = text_ends_with(name, "Destroy") || text_ends_with(name, "Finalize");

		member->left |= ends;
		member->counted |= !ends && !text_ends_with(name, "Abort") && member->seq < 0;
		return;
	}
	if (seq < 0 || seq == INT64_MAX)
		return;
	member->counted = strcmp(event_label(event, FIELD_SEQ_ORIGIN), "create") == 0;
	if (role == ROLE_P2P)
		take_exchange(member, event, seq);
	/* An open collective comes again at each checkpoint, and when it ends. */
	else if (seq > member->seq || !member->counted)
		take_collective(diagnosis, process, member, event, seq);
}

void comm_leave_all(struct job_process *process)
{
	struct member *member;

	map_for_each(member, &process->members) {
		struct communicator *comm = member->comm;

		map_clear(&member->peers);
		if (--comm->members)
			continue;
		free(comm->slots);
		vec_free(&comm->variants);
		map_remove(&process->job->comms, comm);
	}
	map_clear(&process->members);
}
