#include "trace/join.h"

#include <strings.h>

#include "base/text.h"
#include "trace/format.h"

/* A profiler has each of these, and knows what it launched. A recording has the stacks of the rest.
 */
#define PROFILERS_CALLS (CLASS_ENQUEUE | CLASS_COPY)

struct import_of {
	uint32_t capture;
	int32_t pid;
	int64_t calls_from, calls_until;
};

struct joined {
	uint32_t recorded_sources;
	VEC(struct import_of) profiles;
};

static const char *attribute_of(const struct capture_info *info, const char *key)
{
	const char *value = attribute_find(info->attributes, info->attribute_count, key);

	return value ? value : "";
}

bool capture_is_imported(const struct capture_info *info)
{
	return strcmp(attribute_of(info, ATTRIBUTE_SCOPE), SCOPE_OF_IMPORT) == 0;
}

static uint64_t pair(uint32_t index, int32_t id)
{
	return (uint64_t)index << 32 | (uint32_t)id;
}

void joins_offer(struct joins *joins, const struct thread *recorded)
{
	*(const struct thread **)map_obtain_id(&joins->threads,
					       pair(recorded->process->index, recorded->tid),
					       sizeof(void *), NULL) = recorded;
	if (recorded->tid == recorded->process->pid)
		*vec_add(&joins->recorded) = recorded->process;
}

/* One tool may give the domain, and the other not. */
static bool may_be_same_host(const char *imported, const char *recorded)
{
	size_t length = strcspn(imported, ".");

	return text_starts_with(imported, HOST_UNNAMED) ||
	       (length == strcspn(recorded, ".") && strncasecmp(imported, recorded, length) == 0);
}

/* 0 if it cannot be. In a container a process has another pid, and only its rank is left to go by.
 */
static int likeness(const struct joins *joins, const struct process *imported,
		    const struct process *recorded)
{
	const struct capture_status *own = joins->captures.items[imported->capture->index];
	const struct capture_status *other = joins->captures.items[recorded->capture->index];
	const char *rank_from = attribute_find(imported->attributes, imported->attribute_count,
					       ATTRIBUTE_RANK_FROM);
	bool have_ranks = imported->rank >= 0 && recorded->rank >= 0 &&
			  !(rank_from && strcmp(rank_from, RANK_FROM_DEVICE) == 0);

	if (own->start > other->end || own->end < other->start ||
	    !may_be_same_host(imported->capture->host, recorded->capture->host) ||
	    (have_ranks && imported->rank != recorded->rank))
		return 0;
	if (imported->pid == recorded->pid)
		return 2;
	return have_ranks && imported->world_size == recorded->world_size &&
	       strcmp(process_role(recorded), ROLE_RANK) == 0;
}

/* A pid's last program is the one that trains. Two that fit equally well are no answer. */
static const struct process *find_twin(const struct joins *joins, const struct process *imported)
{
	const struct process *found = NULL;
	bool is_ambiguous = false;
	int best = 0;

	vec_for_each(each, &joins->recorded) {
		const struct process *process = *each;
		int fit = likeness(joins, imported, process);

		if (!fit || fit < best)
			continue;
		is_ambiguous =
			fit == best && (is_ambiguous || process->pid != found->pid ||
					strcmp(process->capture->host, found->capture->host) != 0);
		if (fit > best || process->exec_count > found->exec_count)
			found = process;
		best = fit;
	}
	return is_ambiguous ? NULL : found;
}

static void add_profile(struct joins *joins, const struct process *imported,
			const struct process *twin)
{
	struct joined *joined =
		map_obtain_id(&joins->by_process, twin->index, sizeof(*joined), NULL);
	struct capture_status *status = joins->captures.items[imported->capture->index];
	int64_t until = -1;

	parse_integer(attribute_of(imported->capture, ATTRIBUTE_CALLS_UNTIL), 0, LIMIT_TIME,
		      &until);
	joined->recorded_sources = sources_listed(attribute_of(twin->capture, ATTRIBUTE_SOURCES));
	*vec_add(&joined->profiles) = (struct import_of){ imported->capture->index, imported->pid,
							  status->start, status->start + until };
	status->joined = twin->capture;
}

const struct process *joins_find_process(struct joins *joins, const struct process *imported)
{
	const struct process **twin;
	bool added;

	if (!capture_is_imported(imported->capture))
		return NULL;
	twin = map_obtain_id(&joins->twins, pair(imported->capture->index, imported->pid),
			     sizeof(void *), &added);
	if (added && (*twin = find_twin(joins, imported)))
		add_profile(joins, imported, *twin);
	return *twin;
}

const struct thread *joins_find_thread(const struct joins *joins, const struct thread *thread,
				       const struct capture_info *imported)
{
	const struct joined *joined = map_find_id(&joins->by_process, thread->process->index);
	const struct thread **twin;
	int32_t tid = thread->tid;

	vec_for_each(profile, &joined->profiles) {
		if (profile->capture == imported->index && profile->pid == thread->tid)
			tid = thread->process->pid;
	}
	twin = map_find_id(&joins->threads, pair(thread->process->index, tid));
	return twin ? *twin : NULL;
}

bool joins_keep(const struct joins *joins, const struct event *event,
		const struct capture_info *from)
{
	const struct process *process = event->thread ? event->thread->process : NULL;
	const struct joined *joined =
		process ? map_find_id(&joins->by_process, process->index) : NULL;
	bool is_profilers = event_is(event, CLASS_CUDA) && event_is(event, PROFILERS_CALLS);
	const struct capture_status *recording;

	if (!joined)
		return true;
	if (process->capture != from) {
		recording = joins->captures.items[process->capture->index];
		return !event_is(event, CLASS_LIFE) &&
		       (is_profilers || !(event->type->source_bit & joined->recorded_sources) ||
			event_end(event) < recording->start || event->ts > recording->end);
	}
	vec_for_each(profile, &joined->profiles) {
		if (is_profilers && event_end(event) >= profile->calls_from &&
		    event->ts <= profile->calls_until)
			return false;
	}
	return true;
}

void joins_free(struct joins *joins)
{
	struct joined *joined;

	map_for_each(joined, &joins->by_process)
		vec_free(&joined->profiles);
	map_clear(&joins->by_process);
	map_clear(&joins->twins);
	map_clear(&joins->threads);
	vec_free(&joins->recorded);
	vec_free(&joins->captures);
}
