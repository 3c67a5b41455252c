/* Processes and threads: how they are recognised, from capture to capture, and when forgotten. */
#include "base/text.h"
#include "job/model.h"
#include "trace/join.h"

struct identity_key {
	const struct job_host *host;
	uint64_t start_time;
	int32_t pid;
	uint32_t exec_count;
};

void keep_event(struct event **place, const struct event *event)
{
	free(*place);
	*place = event ? event_clone(event) : NULL;
}

void drop_activities(activity_list *list)
{
	vec_for_each(activity, list)
		free(activity->event);
	list->count = 0;
}

static struct job_process *find_process(const struct map *map, uint64_t id)
{
	struct job_process **found = map_find_id(map, id);

	return found ? *found : NULL;
}

struct job_process *host_process(const struct job_host *host, int64_t pid)
{
	return find_process(&host->by_pid, (uint64_t)pid);
}

struct job_process *model_process(const struct model *model, const struct process *record)
{
	return find_process(&model->records, record->index);
}

static const char *attribute_of(const struct process *record, const char *key)
{
	const char *value = attribute_find(record->attributes, record->attribute_count, key);

	return value ? value : "";
}

static void replace_text(char **text, const char *with)
{
	free(*text);
	*text = xstrdup(with);
}

/* A live capture may learn who a process is only after its first events. */
static void identify(struct model *model, struct job_process *process, const struct process *record)
{
	int64_t restarts = 0;

	replace_text(&process->comm, record->comm);
	replace_text(&process->cgroup, attribute_of(record, ATTRIBUTE_CGROUP));
	process->ppid = record->ppid;
	process->is_profiled = model->reader && capture_is_imported(record->capture);
	process->history.marked |= *attribute_of(record, ATTRIBUTE_STEPS) != '\0';
	/* A capture that came late may know less than the one before it. */
	if (process->captures.count > 1 && record->rank < 0)
		return;
	parse_integer(attribute_of(record, ATTRIBUTE_RESTARTS), 0, 1 << 20, &restarts);
	process->restarts = (int32_t)restarts;
	if (!process->job_name || process->given_rank != record->rank ||
	    strcmp(process->job_name, record->job) != 0) {
		process->rank = process->given_rank = record->rank;
		process->job = NULL;
	}
	process->local_rank = record->local_rank;
	process->world_size = record->world_size;
	process->is_worker = process_is_worker(record);
	process->is_launcher = strcmp(process_role(record), ROLE_LAUNCHER) == 0;
	replace_text(&process->job_name, record->job);
	replace_text(&process->visible_devices, attribute_of(record, ATTRIBUTE_VISIBLE_DEVICES));
}

void process_ended(struct job_process *process, int64_t time)
{
	if (!process->ended)
		process->end = time;
	process->ended = true;
}

void process_start_afresh(struct job_process *process, int64_t time)
{
	struct member *member;

	map_for_each(member, &process->members) {
		member->counted = false;
		member->last.seq = -1;
		member->joined = time;
		map_clear(&member->peers);
	}
	drop_activities(&process->open);
	drop_activities(&process->incoming);
	drop_activities(&process->unfinished);
	keep_event(&process->stack_dump, NULL);
	keep_event(&process->waiting_dump, NULL);
	standstill_clear(&process->standstill);
	works_start_afresh(&process->works);
	streams_free(&process->streams);
	process->graphs.capturing = 0;
	process->progress_count = 0;
	process->last_progress = time;
	process->stuck_until = 0;
}

/*
 * What a process did between two captures is unknown, so the later one starts from nothing. But if
 * the earlier one ended in a hang, it saw that hang begin, and it stands until the process moves.
 */
static void change_capture(struct model *model, struct job_process *process,
			   struct job_capture *capture)
{
	int64_t end = process_capture(process)->end, start = MAX(capture->status->start, end);

	*vec_add(&process->captures) = capture;
	process->attached = true;
	samples_start_afresh(&process->samples);
	history_begin(&process->history, start, true);
	process->history.current.capture = (uint16_t)(process->captures.count - 1);
	if (!process->stuck_until && process->progress_count &&
	    end - process->last_progress >= model->hang_after)
		process->stuck_until = end;
	else if (!process->stuck_until)
		process_start_afresh(process, start);
}

static struct job_process *add_process(struct model *model, struct job_capture *capture,
				       const struct process *record, int64_t time)
{
	struct job_process *process =
		map_obtain_id(&model->processes, model->process_serial, sizeof(*process), NULL);
	struct job_process **latest =
		map_obtain_id(&capture->host->by_pid, (uint64_t)record->pid, sizeof(void *), NULL);

	process->lineage = process->index = model->process_serial++;
	process->host = capture->host;
	process->pid = record->pid;
	process->start_time = record->start_time;
	process->first_seen = process->last_progress = time;
	*vec_add(&process->captures) = capture;
	history_begin(&process->history, time, false);
	identify(model, process, record);
	/* An exec ends the old program without an event of its own. */
	if (*latest) {
		process_ended(*latest, MIN(time, process_capture(*latest)->end));
		if ((*latest)->start_time == record->start_time)
			process->lineage = (*latest)->lineage;
	}
	return *latest = process;
}

struct job_process *model_meet(struct model *model, const struct process *record, int64_t time)
{
	struct job_capture *capture = capture_of(model, record->capture);
	const struct identity_key key = { capture->host, record->start_time, record->pid,
					  record->exec_count };
	struct job_process **known =
		map_obtain_id(&model->records, record->index, sizeof(void *), NULL);
	struct job_process **same;

	if (*known)
		return *known;
	if (capture->host->capture_count < 2)
		return *known = add_process(model, capture, record, time);
	same = map_obtain(&model->identities, &key, sizeof(key), sizeof(void *), NULL);
	if (!*same || process_capture(*same) == capture)
		*same = add_process(model, capture, record, time);
	return *known = *same;
}

struct job_thread *thread_of_event(struct model *model, const struct event *event)
{
	const struct process *record = event->thread->process;
	uint32_t index = event->thread->index;
	struct job_thread **cached = &model->thread_cache[index % THREAD_CACHE], *thread;
	struct job_process *process;
	bool added = false;

	if (!*cached || (*cached)->index != index)
		*cached = map_obtain_id(&model->threads, index, sizeof(**cached), &added);
	thread = *cached;
	if (added) {
		thread->index = index;
		thread->capture = capture_of(model, event->capture);
		thread->process = model_meet(model, record, event->ts);
		thread->is_main = event->thread->tid == record->pid;
		thread->drives = thread->is_main && thread->process->is_profiled;
		thread->device = -1;
		if (!thread->process->met_at)
			thread->process->met_at = MAX(event_end(event), 1);
	}
	process = thread->process;
	thread->last_seen = event_end(event);
	if (model->captures_overlap && thread->capture != process_capture(process)) {
		if (thread->last_seen <= process_capture(process)->end ||
		    thread->capture->end <= process_capture(process)->end)
			return thread;
		change_capture(model, process, thread->capture);
		added = true;
	}
	if (added || thread->revision != record->revision)
		identify(model, process, record);
	thread->revision = record->revision;
	return thread;
}

void model_meet_all(struct model *model)
{
	for (size_t i = 0; i < trace_reader_process_count(model->reader); i++) {
		const struct process *record = trace_reader_process(model->reader, i);

		model_meet(model, record, capture_of(model, record->capture)->status->start);
	}
}

static void free_process(struct model *model, struct job_process *process)
{
	struct event *events[] = { process->affinity, process->throttle, process->oom,
				   process->exit };
	char *texts[] = { process->job_name, process->comm, process->cgroup,
			  process->visible_devices };
	struct job_process **by_pid = map_find_id(&process->host->by_pid, (uint64_t)process->pid);

	if (by_pid && *by_pid == process)
		map_remove(&process->host->by_pid, by_pid);
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		free(events[i]);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		free(texts[i]);
	process_start_afresh(process, 0);
	failures_forget(process, INT64_MAX);
	endings_forget(&process->endings, INT64_MAX);
	works_forget(&process->works, INT64_MAX);
	map_clear(&process->graphs.by_handle);
	history_free(model, &process->history);
	samples_free(&process->samples);
	gpu_activity_free(process->gpu);
	requests_forget(model, &process->requests, INT64_MAX);
	footprints_free(&process->footprints);
	collectives_leave(model, process);
	vec_free(&process->open);
	vec_free(&process->incoming);
	vec_free(&process->unfinished);
	vec_free(&process->captures);
	vec_free(&process->unseen);
	map_clear(&process->recorders);
	map_remove(&model->processes, process);
}

static bool is_gone(const struct job_process *process, int64_t before)
{
	return before == INT64_MAX || (process->ended && process->end < before);
}

void model_forget(struct model *model, int64_t before)
{
	struct job_process *process, **known;
	struct job_capture *capture;
	struct job_thread *thread;
	struct job_host *host;

	model_drop_jobs(model);
	/* Else each communicator would search them all for its own. */
	if (before == INT64_MAX)
		map_clear(&model->comm_names);
	memset(model->thread_cache, 0, sizeof(model->thread_cache));
	map_for_each(thread, &model->threads) {
		if (thread->last_seen < before || is_gone(thread->process, before))
			map_remove(&model->threads, thread);
	}
	map_for_each(known, &model->records) {
		if (is_gone(*known, before))
			map_remove(&model->records, known);
	}
	map_for_each(process, &model->processes) {
		if (is_gone(process, before)) {
			free_process(model, process);
			continue;
		}
		history_forget(model, &process->history, before);
		samples_forget(&process->samples, before);
		requests_forget(model, &process->requests, before);
		failures_forget(process, before);
		endings_forget(&process->endings, before);
		works_forget(&process->works, before);
		unseen_forget(&process->unseen, before);
	}
	code_lines_sweep(&model->lines);
	map_for_each(capture, &model->captures)
		unseen_forget(&capture->unseen, before);
	map_for_each(host, &model->hosts)
		devices_forget(host, before);
}

void model_rewind(struct model *model)
{
	struct job_host *host;

	model_forget(model, INT64_MAX);
	code_lines_free(&model->lines);
	model->process_serial = 0;
	map_clear(&model->identities);
	map_for_each(host, &model->hosts)
		map_clear(&host->recorders);
}

void model_free(struct model *model)
{
	struct job_capture *capture;
	struct job_host *host;

	model_rewind(model);
	map_for_each(capture, &model->captures)
		vec_free(&capture->unseen);
	map_for_each(host, &model->hosts)
		vec_free(&host->xids);
	map_clear(&model->captures);
	map_clear(&model->hosts);
	vec_free(&model->jobs);
	vec_free(&model->read_ranks);
	buffer_free(&model->scratch);
}
