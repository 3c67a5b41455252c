/*
 * What the GPUs' progress says of a hang. A collective starts on a GPU once the kernels before it
 * have ended, and completes once it has started on all. So a GPU on which none starts is stuck by
 * itself, and one that has started everywhere waits for the network.
 */
#include <inttypes.h>

#include "analysis/diagnosis/context.h"
#include "analysis/diagnosis/gpus.h"

#define HOSTS_SHOWN 8
#define PORTS_SHOWN 16

static const char *say_group(struct report *report, const struct event *work)
{
	const char *name = event_label(work, FIELD_PG_NAME),
		   *description = event_label(work, FIELD_PG_DESC);

	if (!*name)
		return "its group";
	return say(report,
		   *description && strcmp(description, "undefined") != 0 ? "group %s (%s)"
									 : "group %s",
		   name, description);
}

const char *say_work(struct report *report, const struct event *work)
{
	if (event_has(work, FIELD_P2P))
		return say(report, "a send or receive of %s", say_group(report, work));
	return say(report, "%s #%" PRId64 " of %s", event_text(work, FIELD_NAME, "collective"),
		   event_int(work, FIELD_SEQ, -1), say_group(report, work));
}

static void add_work_facts(struct report *report, struct finding *finding, const struct event *work)
{
	fact_text(report, finding, "collective", say_work(report, work));
	fact_text(report, finding, "group", event_label(work, FIELD_PG_NAME));
	fact_text(report, finding, "group_description", event_label(work, FIELD_PG_DESC));
	fact_number(finding, "seq", event_int(work, FIELD_SEQ, -1));
	fact_number(finding, "bytes", event_int(work, FIELD_BYTES, -1));
	fact_text(report, finding, "enqueued_at", say_site(report, work->stack));
}

bool starts_are_hidden(const struct diagnosis_context *context)
{
	vec_for_each(rank, &context->ranks) {
		const struct works *works = &rank->process->works;

		if (map_count(&works->groups) && !works->tells_starts)
			return true;
	}
	return false;
}

/* A broadcast is over for its root before the others have begun, but then no later one is. */
void find_overtaken(struct diagnosis_context *context)
{
	const struct group_progress *group;
	struct map completed = { 0 };
	int64_t *highest;

	context->any_running = context->ranks.count == 1 && !context->missing.count;
	vec_for_each(rank, &context->ranks) {
		context->any_running |= rank->running != NULL;
		map_for_each(group, &rank->process->works.groups) {
			highest = map_obtain_id(&completed, group->key, sizeof(*highest), NULL);
			*highest = MAX(*highest, group->completed);
		}
	}
	vec_for_each(rank, &context->ranks) {
		map_for_each(group, &rank->process->works.groups) {
			highest = map_find_id(&completed, group->key);
			if (rank->oldest && group->first == rank->oldest &&
			    !event_has(rank->oldest, FIELD_P2P) &&
			    *event_label(rank->oldest, FIELD_PG_NAME) &&
			    *highest - 1 > event_int(rank->oldest, FIELD_SEQ, INT64_MAX))
				rank->overtaken = rank->oldest;
		}
	}
	map_clear(&completed);
}

static const struct event *stuck_work(const struct rank_state *rank)
{
	return rank->overtaken ? rank->overtaken : rank->not_started;
}

/* If none runs anywhere, all may be queued behind a collective that PyTorch does not follow. */
bool has_stuck_gpu(const struct diagnosis_context *context, const struct rank_state *rank)
{
	return (rank->overtaken || (rank->not_started && context->any_running)) &&
	       !unseen_within(rank->process, sources_showing(CLASS_WORK), UNSEEN_WAITS, rank->since,
			      rank->until);
}

const struct rank_state *find_stuck_gpu(const struct diagnosis_context *context)
{
	const struct rank_state *found = NULL;

	vec_for_each(rank, &context->ranks) {
		if (has_stuck_gpu(context, rank) &&
		    (!found || stuck_work(rank)->ts < stuck_work(found)->ts))
			found = rank;
	}
	return found;
}

void blame_stuck_gpu(const struct diagnosis_context *context, struct finding *finding,
		     const struct rank_state *culprit, const char *others, const char *how_long)
{
	struct report *report = context->report;
	const char *index = say_gpu_index(report, culprit->process);
	span_set stuck = { 0 };

	finding->cause = "gpu_stuck";
	finding_stack(report, finding, culprit->stack);
	finding->summary = say(
		report, "the GPU of %s%s has been stuck %s, and never %s %s%s%s.",
		say_who(report, culprit->process),
		*index ? say(report, " (GPU %s of %s)", index, culprit->process->host->name) : "",
		how_long, culprit->not_started == stuck_work(culprit) ? "started" : "finished",
		say_work(report, stuck_work(culprit)),
		culprit->overtaken ? ", which other ranks have completed" : "", others);
	finding->advice =
		"A kernel before that collective does not end. Look for an Xid in this host's "
		"kernel log; cuda-gdb can show the kernel. If the same step hangs on another "
		"host too, the fault is in the code or the data.";
	add_work_facts(report, finding, stuck_work(culprit));
	add_gpu_facts(report, finding, culprit->process);
	fact_text(report, finding, "stuck", culprit->doing);
	vec_for_each(rank, &context->ranks) {
		if (stuck_work(rank) && rank != culprit)
			ranks_add(&stuck, rank->process);
	}
	fact_text(report, finding, "other_stuck_gpus", say_list(report, &stuck));
	vec_free(&stuck);
}

static bool runs_in_group(const struct rank_state *rank, const struct event *work)
{
	return rank->running &&
	       event_says(rank->running, FIELD_PG_NAME, event_label(work, FIELD_PG_NAME));
}

/* By a group's name: how many ranks have something pending in it, a size_t. */
static void count_pending(const struct diagnosis_context *context, struct map *counts)
{
	const struct group_progress *group;

	vec_for_each(rank, &context->ranks) {
		map_for_each(group, &rank->process->works.groups) {
			if (group->first)
				++*(size_t *)map_obtain_text(
					counts, event_label(group->first, FIELD_PG_NAME),
					sizeof(size_t), NULL);
		}
	}
}

/* Counts by group: in a job of many groups, each rank would otherwise be compared with all. */
const struct event *find_common_collective(const struct diagnosis_context *context, bool loosely)
{
	struct map running = { 0 }, pending = { 0 };
	const struct event *found = NULL;

	if (loosely && !context->missing.count)
		count_pending(context, &pending);
	vec_for_each(rank, &context->ranks) {
		const struct event *work = rank->running;
		const size_t *known;
		const char *name;
		int64_t *count;

		if (found || !work || (!loosely && event_has(work, FIELD_P2P)))
			continue;
		name = event_label(work, FIELD_PG_NAME);
		known = map_find_text(&pending, name);
		count = map_obtain_text(
			&running,
			say(context->report, "%" PRId64 " %s",
			    event_has(work, FIELD_P2P) ? -1 : event_int(work, FIELD_SEQ, -1), name),
			sizeof(*count), NULL);
		if (++*count ==
		    event_int(work, FIELD_COMM_SIZE,
			      known && *known > 1 ? (int64_t)*known : context->job->world_size))
			found = work;
	}
	map_clear(&running);
	map_clear(&pending);
	return found;
}

static void list_ports(struct report *report, struct finding *finding, const struct job_host *host,
		       size_t *shown)
{
	const struct device *port;
	bool has_rdma = false;

	map_for_each(port, &host->ports)
		has_rdma |= port->rdma;
	map_for_each(port, &host->ports) {
		struct reading total = device_total(port);
		const struct reading *last = &port->readings.items[port->readings.count - 1];

		if (port->rdma != has_rdma || (*shown)++ >= PORTS_SHOWN)
			continue;
		fact_item(report, finding, "ports",
			  say(report,
			      "%s of %s: link %s, %s, %" PRId64 " errors, %" PRId64 " retransmits",
			      port->name, host->name, port->link_down ? "down" : "up",
			      last->sums[PORT_TX_PACKETS] || last->sums[PORT_RX_PACKETS]
				      ? "moving packets"
				      : "idle",
			      total.sums[PORT_ERRORS], total.sums[PORT_RETRANSMITS]));
	}
}

static size_t list_hosts(const struct diagnosis_context *context, struct finding *finding,
			 const struct event *work)
{
	struct report *report = context->report;
	size_t count, shown = 0, ports = 0;
	struct map hosts = { 0 };
	struct members {
		const struct job_host *host;
		span_set ranks;
	} * members;

	vec_for_each(rank, &context->ranks) {
		if (!runs_in_group(rank, work))
			continue;
		members = map_obtain_id(&hosts, (uintptr_t)rank->process->host, sizeof(*members),
					NULL);
		members->host = rank->process->host;
		ranks_add(&members->ranks, rank->process);
	}
	count = map_count(&hosts);
	map_for_each(members, &hosts) {
		if (shown++ < HOSTS_SHOWN)
			fact_item(report, finding, "hosts",
				  say(report, "%s: %s", members->host->name,
				      say_ranks(report, &members->ranks)));
		vec_free(&members->ranks);
	}
	if (count > HOSTS_SHOWN)
		fact_item(report, finding, "hosts",
			  say(report, "and %zu more", count - HOSTS_SHOWN));
	map_for_each(members, &hosts)
		list_ports(report, finding, members->host, &ports);
	map_clear(&hosts);
	return count;
}

bool blame_network(const struct diagnosis_context *context, struct finding *finding,
		   const char *how_long)
{
	const struct event *work = find_common_collective(context, true);
	struct report *report = context->report;

	if (!work)
		return false;
	finding->cause = "all_stuck";
	finding->summary = say(
		report,
		"%s has been running %s, and all its ranks have started it. No rank is behind, so look at the network.",
		say_work(report, work), how_long);
	add_work_facts(report, finding, work);
	finding->advice =
		list_hosts(context, finding, work) > 1
			? "Check the links and switches between these hosts, and run with NCCL_DEBUG=WARN."
			: "These ranks share a host, so check NVLink (nvidia-smi nvlink -s) and /dev/shm, and run with NCCL_DEBUG=WARN.";
	if (work->flags & EVENT_START_UNKNOWN)
		finding->advice = say(
			report,
			"%s It was enqueued before the capture began, so the ranks may also have issued different operations.",
			finding->advice);
	return true;
}
