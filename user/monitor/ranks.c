#include "monitor/ranks.h"

#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"

#define SHORT_CONTAINER_ID 12
#define OVERFLOW_JOB "(overflow)"

static const char *attribute_of(const struct process *process, const char *key)
{
	return attribute_find(process->attributes, process->attribute_count, key);
}

/* Kubernetes names a pod's host after it, unless the pod says otherwise. */
static const char *pod_of(const struct process *process)
{
	const char *name = attribute_of(process, "POD_NAME");
	const char *uid = attribute_of(process, "pod_uid");

	if (!name && uid)
		name = attribute_of(process, "HOSTNAME");
	return name ? name : uid;
}

static void drop(struct ranks *ranks, struct rank_metrics *rank)
{
	memset(ranks->recent, 0, sizeof(ranks->recent));
	prom_set_free(&rank->set);
	map_clear(&rank->call_series);
	map_clear(&rank->moment.processes);
	map_clear(&rank->shown);
	map_remove(&ranks->by_labels, rank);
}

static bool make_room(struct ranks *ranks)
{
	struct rank_metrics *oldest = NULL, *rank;

	if (map_count(&ranks->by_labels) < RANKS_LIMIT)
		return true;
	map_for_each(rank, &ranks->by_labels) {
		if (rank->last_seen < (oldest ? oldest->last_seen : ranks->alive_since))
			oldest = rank;
	}
	if (oldest)
		drop(ranks, oldest);
	return oldest;
}

static struct rank_metrics *obtain(struct ranks *ranks, const char *job, int32_t number,
				   const char *const *place, bool in_any_case)
{
	struct buffer labels = { 0 };
	struct rank_metrics *rank;
	char digits[16] = "";

	if (number >= 0)
		snprintf(digits, sizeof(digits), "%d", number);
	prom_add_labels(&labels, PROM_LABELS("job_id", job, "rank", digits));
	prom_add_labels(&labels, place);
	rank = map_find_text(&ranks->by_labels, buffer_text(&labels));
	if (rank || (!in_any_case && !make_room(ranks))) {
		buffer_free(&labels);
		return rank;
	}
	rank = map_obtain_text(&ranks->by_labels, buffer_text(&labels), sizeof(*rank), NULL);
	rank->set.labels = labels;
	rank->number = number;
	text_copy(rank->job, sizeof(rank->job), job);
	return rank;
}

static struct rank_metrics *rank_of(struct ranks *ranks, const struct job_process *known,
				    const struct process *process)
{
	const char *id = attribute_of(process, "container"), *pod = pod_of(process);
	char container[SHORT_CONTAINER_ID + 1];
	struct rank_metrics *rank;

	text_copy(container, sizeof(container), id ? id : "");
	rank = obtain(ranks, known->job && known->rank >= 0 ? known->job->name : known->job_name,
		      known->rank,
		      PROM_LABELS("container", container, "pod", pod, "namespace",
				  attribute_of(process, "POD_NAMESPACE")),
		      false);
	if (!rank)
		return obtain(ranks, OVERFLOW_JOB, -1, NULL, true);
	text_copy(rank->place, sizeof(rank->place), pod ? pod : container);
	/*
	 * A child looks like its parent at first, so a rank keeps its pid for as long as it lives.
	 */
	if (rank->pid <= 0 && (!known->is_worker || known->leader == known))
		rank->pid = process->pid;
	return rank;
}

struct rank_metrics *ranks_obtain(struct ranks *ranks, const struct model *model,
				  const struct process *process, int64_t now)
{
	struct recent_process *recent = &ranks->recent[process->index % ARRAY_SIZE(ranks->recent)];

	if (!recent->rank || recent->index != process->index ||
	    recent->revision != process->revision) {
		struct rank_metrics *rank = rank_of(ranks, model_process(model, process), process);

		*recent = (struct recent_process){ process->index, process->revision, rank };
	}
	recent->rank->last_seen = MAX(MAX(recent->rank->last_seen, now), ranks->alive_since);
	return recent->rank;
}

void ranks_sweep(struct ranks *ranks, int64_t now, int64_t before)
{
	struct rank_metrics *rank;

	memset(ranks->recent, 0, sizeof(ranks->recent));
	map_for_each(rank, &ranks->by_labels) {
		if (!map_find_id(&rank->moment.processes, (uint64_t)rank->pid))
			rank->pid = 0;
		map_clear(&rank->moment.processes);
		rank->moment = (struct rank_moment){ 0 };
		prom_sweep(&rank->set);
		if (rank->last_seen < before)
			drop(ranks, rank);
	}
	ranks->alive_since = now;
}

void ranks_free(struct ranks *ranks)
{
	struct rank_metrics *rank;

	map_for_each(rank, &ranks->by_labels)
		drop(ranks, rank);
}
