/* Follows each rank through each communicator's sequence, and notes where ranks first differ. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "job/model.h"

/* A rank can be this far ahead of another and still be compared with it. */
#define SLOTS 512
#define FEWEST_SLOTS 16
#define COMM_LIMIT 4096 /* and one more for each process */
#define VARIANT_LIMIT 8
#define PEER_LIMIT 4096
#define TEXT_LIMIT 4096

enum comm_kind {
	COMM_NCCL,
	COMM_GLOO,
	COMM_WORKS,
};

enum text_role {
	TEXT_NAME,
	TEXT_DTYPE,
	TEXT_REDUCTION,
	TEXT_SITE,
};

/* NCCL's calls only enqueue. gloo's range lasts from then until the operation is over. */
static int64_t completion_of(const struct event *event)
{
	if (event_is(event, CLASS_WORK))
		return work_time(event, FIELD_COMPLETED_NS);
	if (event->type->kind != KIND_RANGE || (event->flags & (EVENT_OPEN | EVENT_END_UNKNOWN)) ||
	    event_int(event, FIELD_FAILED, 0))
		return TIME_UNKNOWN;
	return event_end(event);
}

struct collective collective_of(const struct event *event)
{
	return (struct collective){
		.operation = { event_name(event), event_label(event, FIELD_DTYPE),
			       event_label(event, FIELD_OP), event_int(event, FIELD_COUNT, -1),
			       event_int(event, FIELD_ROOT, -1) },
		.comm = (uint64_t)event_int(event, FIELD_COMM, 0),
		.comm_rank = event_int(event, FIELD_COMM_RANK, -1),
		.comm_size = event_int(event, FIELD_COMM_SIZE, event_int(event, FIELD_NRANKS, -1)),
		.seq = event_int(event, FIELD_SEQ, -1),
		.counted = event_says(event, FIELD_SEQ_ORIGIN, SEQ_FROM_CREATE),
		.enqueued = event->ts,
		.started = work_time(event, FIELD_STARTED_NS),
		.completed = completion_of(event),
	};
}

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

static const char no_text[] = "";

static const char *comm_text(struct communicator *comm, const char *text)
{
	const void *known = map_find_text(&comm->texts, text);

	if (known)
		return map_key(known);
	return map_count(&comm->texts) < TEXT_LIMIT ? map_intern(&comm->texts, text) : no_text;
}

/* Most collectives are like the one before. */
static const char *text_as(struct communicator *comm, enum text_role role, const char *text)
{
	const char **recent = &comm->recent_texts[role];

	if (!*text)
		return no_text;
	if (!*recent || strcmp(*recent, text) != 0)
		*recent = comm_text(comm, text);
	return *recent;
}

static void keep_texts(struct communicator *comm, struct operation *operation)
{
	if (!operation->name)
		return;
	operation->name = text_as(comm, TEXT_NAME, operation->name);
	operation->dtype = text_as(comm, TEXT_DTYPE, operation->dtype);
	operation->reduction = text_as(comm, TEXT_REDUCTION, operation->reduction);
}

/* NULL if there is none under this name, or if another process already is that rank in it. */
static struct communicator *with_room(struct communicator **named, const struct member_key *key)
{
	return *named && !map_find_id(&(*named)->members, (uint64_t)key->comm_rank) ? *named : NULL;
}

/*
 * A number of gloo's is unique only within its job. An id is everywhere, and so can join two. A new
 * communicator has no name yet.
 */
static struct communicator *find_communicator(struct model *model, const struct member *member,
					      bool has_id)
{
	const struct member_key *key = &member->key;
	struct communicator **in_job, **anywhere, *comm;
	struct buffer *name = &model->scratch;

	name->size = 0;
	buffer_printf(name, "%" PRIu64 " 0x%" PRIx64, key->kind, key->comm);
	anywhere = map_obtain(&model->comm_names, name->data, name->size, sizeof(void *), NULL);
	buffer_printf(name, " %d %s", member->process->restarts, member->process->job_name);
	in_job = map_obtain(&model->comm_names, name->data, name->size, sizeof(void *), NULL);
	comm = with_room(*in_job || !has_id ? in_job : anywhere, key);
	if (comm)
		return *in_job = comm;

	comm = map_obtain_id(&model->comms, model->comm_serial++, sizeof(*comm), NULL);
	comm->id = key->comm;
	comm->of_works = key->kind == COMM_WORKS;
	comm->joins_jobs = has_id;
	return *in_job = *anywhere = comm;
}

static void join(struct model *model, struct member *member, bool has_id, const char *name,
		 int64_t size)
{
	struct communicator *comm = member->comm = find_communicator(model, member, has_id);

	comm->name = comm->name ? comm->name : comm_text(comm, name);
	comm->size = MAX(comm->size, size);
	*(struct member **)map_obtain_id(&comm->members, (uint64_t)member->place, sizeof(void *),
					 NULL) = member;
}

static struct member *add_member(struct model *model, struct job_process *process,
				 struct member_key key, const struct event *event)
{
	struct member *member =
		map_obtain(&process->members, &key, sizeof(key), sizeof(*member), NULL);
	char name[40];

	*member = (struct member){
		.process = process,
		.key = key,
		.comm_rank = key.comm_rank,
		.place = key.comm_rank < 0 ? -2 - (int64_t)process->index : key.comm_rank,
		.joined = event->ts,
		.counted = !process->attached,
		.last.seq = -1,
		.where = "",
	};
	if (key.kind == COMM_GLOO)
		snprintf(name, sizeof(name), "gloo group %" PRId64,
			 event_int(event, FIELD_GROUP, 0));
	else
		snprintf(name, sizeof(name), "0x%" PRIx64, key.comm);
	join(model, member, event_has(event, FIELD_COMM), name, collective_of(event).comm_size);
	return member;
}

/*
 * Without an id, gloo's groups have only the numbers that each process gives them, in order of
 * first use. Then only those of the whole job are known to be the same, in ranks seen from their
 * start.
 */
static struct member *member_of(struct model *model, struct job_process *process,
				const struct collective *collective, const struct event *event)
{
	struct member_key key = { collective->comm,
				  collective->comm_rank < 0 ? process->given_rank
							    : collective->comm_rank,
				  event_is(event, CLASS_WORK)	    ? COMM_WORKS
				  : event->type->kind == KIND_RANGE ? COMM_GLOO
								    : COMM_NCCL };
	struct member **recent = &process->recent_members[key.kind == COMM_WORKS];

	if (!event_has(event, FIELD_COMM)) {
		if (key.kind != COMM_GLOO || process->attached ||
		    collective->comm_size != process->world_size)
			return NULL;
		key.comm = (uint64_t)event_int(event, FIELD_GROUP, 0);
	}
	if (*recent && memcmp(&(*recent)->key, &key, sizeof(key)) == 0)
		return *recent;
	*recent = map_find(&process->members, &key, sizeof(key));
	if (!*recent && map_count(&model->comms) < COMM_LIMIT + map_count(&model->processes) &&
	    map_count(&process->members) < COMM_LIMIT)
		*recent = add_member(model, process, key, event);
	return *recent;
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
			known->ranks += variant->ranks;
			return;
		}
	}
	if (comm->variants.count < VARIANT_LIMIT)
		*vec_add(&comm->variants) = *variant;
}

static struct sequence_slot *slot_at(const struct communicator *comm, int64_t seq)
{
	return &comm->slots[(uint64_t)seq & (comm->slot_count - 1)];
}

static bool add_slots(struct model *model, struct communicator *comm)
{
	struct sequence_slot *old = comm->slots;
	size_t count = old ? comm->slot_count : 0;

	if (count >= SLOTS && count > model->spare_slots)
		return false;
	model->spare_slots -= count >= SLOTS ? count : 0;
	comm->slot_count = MAX(2 * count, FEWEST_SLOTS);
	comm->slots = xcalloc(comm->slot_count, sizeof(*comm->slots));
	for (size_t i = 0; i < count; i++) {
		if (old[i].first.ranks)
			*slot_at(comm, old[i].seq) = old[i];
	}
	free(old);
	return true;
}

/* Whether the slot holds another operation, which some member has yet to issue. */
static bool is_taken(const struct communicator *comm, const struct sequence_slot *slot, int64_t seq)
{
	return slot->first.ranks && slot->seq != seq &&
	       (slot->seq > seq || comm->size <= 0 || slot->first.ranks < comm->size);
}

static void compare_with_others(struct model *model, struct communicator *comm, int64_t seq,
				const struct variant *variant)
{
	struct sequence_slot *slot;

	while (!comm->slots || is_taken(comm, slot_at(comm, seq), seq)) {
		if (!add_slots(model, comm))
			break;
	}
	slot = slot_at(comm, seq);
	/* Each host passes through all the slots again, and finds none in the cache. */
	__builtin_prefetch(slot_at(comm, (int64_t)((uint64_t)seq + 1)));
	__builtin_prefetch(&slot_at(comm, (int64_t)((uint64_t)seq + 1))->first.ranks);
	if (!slot->first.ranks || slot->seq < seq)
		*slot = (struct sequence_slot){ seq, *variant };
	else if (slot->seq > seq)
		comm->has_uncompared = true;
	else if ((comm->variants.count && comm->divergence == seq) ||
		 !operations_equal(&slot->first.operation, &variant->operation))
		note_divergence(comm, slot, variant);
	else
		slot->first.ranks += variant->ranks;
}

static void take_collective(struct model *model, struct member *member,
			    struct collective collective, const struct stack *stack)
{
	struct communicator *comm = member->comm;
	struct operation *operation = &collective.operation;
	struct variant variant = {
		.ranks = 1,
		.process = member->process->index,
		.comm_rank = member->comm_rank,
		.time = collective.enqueued,
		.run = collective.seq == member->last.seq + 1 ? member->run : 0,
		.before = member->last.operation,
	};

	keep_texts(comm, operation);
	variant.operation = *operation;
	member->where = variant.where =
		text_as(comm, TEXT_SITE, code_lines_describe(&model->lines, stack));
	member->run = operations_equal(&variant.before, operation) ? variant.run + 1 : 1;
	member->last = collective;
	if (!member->counted)
		return;
	member->process->history.current.key =
		(hash_bytes(&comm->id, sizeof(comm->id)) + (uint64_t)collective.seq * 2) | 1;
	compare_with_others(model, comm, collective.seq, &variant);
}

static void take_exchange(struct member *member, const struct event *event, int64_t seq)
{
	struct exchange *exchange;

	if (map_count(&member->peers) >= PEER_LIMIT)
		return;
	exchange = map_obtain_id(&member->peers, (uint64_t)event_int(event, FIELD_PEER, -1),
				 sizeof(*exchange), NULL);
	*(event_is(event, CLASS_SEND) ? &exchange->sends : &exchange->receives) =
		(struct exchange_count){ seq, event->ts };
}

/* gloo's numbers also count sends and receives, of which each rank has its own amount. */
static void doubt_numbers(struct communicator *comm)
{
	struct member **other;

	comm->is_misnumbered = true;
	comm->variants.count = 0;
	map_for_each(other, &comm->members)
		(*other)->counted = false;
}

void collectives_take(struct model *model, struct job_process *process, const struct event *event)
{
	struct collective collective = collective_of(event);
	struct member *member = member_of(model, process, &collective, event);

	if (member && event_is(event, CLASS_COMM)) {
		member->left |= event_is(event, CLASS_COMM_END);
		member->counted |=
			!event_is(event, CLASS_COMM_END | CLASS_COMM_ABORT) && member->last.seq < 0;
	} else if (member && collective.seq >= 0 && collective.seq < INT64_MAX) {
		if (event->type->kind == KIND_RANGE && !event_is(event, CLASS_WORK) &&
		    process->history.has_sent && !member->comm->is_misnumbered &&
		    collective.seq > MAX(member->last.seq, 0) + 1)
			doubt_numbers(member->comm);
		member->counted = collective.counted && !member->comm->is_misnumbered;
		if (event_is(event, CLASS_P2P))
			take_exchange(member, event, collective.seq);
		else if (collective.seq > member->last.seq || !member->counted)
			take_collective(model, member, collective, event->stack);
		/* An open collective comes again at each checkpoint, and when it ends. */
		else if (collective.seq == member->last.seq)
			member->last.completed = collective.completed;
	}
}

/* An open one comes again at each checkpoint, and they do not end in order. */
static bool is_new_work(struct member *member, int64_t seq)
{
	int64_t ahead = seq - member->top_work;
	uint64_t bit;

	if (ahead > 0) {
		member->works_below = ahead < 64 ? member->works_below << ahead : 0;
		member->top_work = seq;
	}
	bit = ahead > 0 ? 1 : ahead > -64 ? UINT64_C(1) << -ahead : 0;
	if (!(bit & ~member->works_below))
		return false;
	member->works_below |= bit;
	return true;
}

void collectives_take_work(struct model *model, struct job_process *process,
			   const struct event *work)
{
	struct collective collective = collective_of(work);
	struct member *member = member_of(model, process, &collective, work);
	struct variant variant = { .ranks = 1,
				   .process = process->index,
				   .comm_rank = collective.comm_rank,
				   .time = work->ts };
	struct communicator *comm;

	if (!member)
		return;
	comm = member->comm;
	comm->has_p2p |= event_int(work, FIELD_P2P, 0) != 0;
	if (comm->has_p2p || collective.seq < 0 || !is_new_work(member, collective.seq))
		return;
	variant.where = text_as(comm, TEXT_SITE, code_lines_describe(&model->lines, work->stack));
	variant.operation =
		(struct operation){ collective.operation.name, collective.operation.dtype, "",
				    collective.operation.count, -1 };
	keep_texts(comm, &variant.operation);
	compare_with_others(model, comm, collective.seq, &variant);
}

static void free_communicator(struct model *model, struct communicator *comm)
{
	struct communicator **named;

	map_for_each(named, &model->comm_names) {
		if (!*named || *named == comm)
			map_remove(&model->comm_names, named);
	}
	free(comm->slots);
	vec_free(&comm->variants);
	map_clear(&comm->texts);
	map_remove(&model->comms, comm);
}

static struct variant adopt(struct communicator *comm, struct variant variant)
{
	keep_texts(comm, &variant.operation);
	keep_texts(comm, &variant.before);
	variant.where = text_as(comm, TEXT_SITE, variant.where);
	return variant;
}

static void merge_sequence(struct model *model, struct communicator *comm,
			   const struct communicator *part)
{
	struct variant variant;

	for (size_t i = 0; i < part->slot_count; i++) {
		const struct sequence_slot *slot = &part->slots[i];

		if (!slot->first.ranks || (part->variants.count && slot->seq == part->divergence))
			continue;
		variant = adopt(comm, slot->first);
		compare_with_others(model, comm, slot->seq, &variant);
	}
	vec_for_each(each, &part->variants) {
		variant = adopt(comm, *each);
		compare_with_others(model, comm, part->divergence, &variant);
	}
	/* The place at which its own members differ may have left the slots. */
	if (part->variants.count &&
	    (!comm->variants.count || comm->divergence > part->divergence)) {
		comm->divergence = part->divergence;
		comm->variants.count = 0;
		vec_for_each(each, &part->variants)
			*vec_add(&comm->variants) = adopt(comm, *each);
	}
}

static void merge_communicator(struct model *model, struct communicator *part)
{
	struct communicator *comm = NULL;
	struct member **each;

	map_for_each(each, &part->members) {
		struct member *member = *each;

		join(model, member, part->joins_jobs, part->name, part->size);
		keep_texts(member->comm, &member->last.operation);
		member->where = text_as(member->comm, TEXT_SITE, member->where);
		comm = comm ? comm : member->comm;
	}
	map_clear(&part->members);
	if (!comm)
		return;
	comm->has_p2p |= part->has_p2p;
	comm->has_uncompared |= part->has_uncompared;
	if (comm->is_misnumbered || part->is_misnumbered)
		doubt_numbers(comm);
	else
		merge_sequence(model, comm, part);
}

void collectives_merge(struct model *model, struct model *from)
{
	struct communicator *part;

	map_clear(&from->comm_names);
	map_for_each(part, &from->comms) {
		merge_communicator(model, part);
		free_communicator(from, part);
	}
}

void collectives_leave(struct model *model, struct job_process *process)
{
	struct member *member;

	map_for_each(member, &process->members) {
		struct map *members = &member->comm->members;

		map_clear(&member->peers);
		map_remove(members, map_find_id(members, (uint64_t)member->place));
		if (!map_count(members))
			free_communicator(model, member->comm);
	}
	map_clear(&process->members);
	memset(process->recent_members, 0, sizeof(process->recent_members));
}
