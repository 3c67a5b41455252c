/* Hosts, jobs, processes and threads: how they are recognised, and when they are forgotten. */
#include <inttypes.h>

#include "base/text.h"
#include "job/call_site.h"
#include "job/model.h"

#define DEFAULT_STEP_BUDGET 32768
#define JOB_TEXT_LIMIT 16384

struct diagnosis *diagnosis_new(const struct diagnosis_options *options)
{
	struct diagnosis *diagnosis = xcalloc(1, sizeof(*diagnosis));

	diagnosis->options = *options;
	diagnosis->options.host = xstrdup(options->host ? options->host : "");
	if (!options->hang_after_attach)
		diagnosis->options.hang_after_attach = options->hang_after;
	if (!options->step_budget)
		diagnosis->options.step_budget = DEFAULT_STEP_BUDGET;
	return diagnosis;
}

void keep_event(struct event **place, const struct event *event)
{
	free(*place);
	*place = event ? event_clone(event) : NULL;
}

void describe_site(const struct stack *stack, struct buffer *out)
{
	const struct frame *site = call_site(stack);

	if (!site)
		return;
	if (site->python)
		buffer_printf(out, "%s (%s:%u)", site->function, site->file, site->line);
	else if (*site->function)
		buffer_printf(out, "%s (%s)", site->function, path_basename(site->file));
	else
		buffer_printf(out, "%s+0x%" PRIx64, path_basename(site->file), site->offset);
}

const char *job_text(struct job *job, const char *text)
{
	const void *known = map_find_text(&job->texts, text);

	if (known)
		return map_key(known);
	return map_intern(&job->texts, map_count(&job->texts) < JOB_TEXT_LIMIT ? text : "");
}

struct job_host *host_of(struct diagnosis *diagnosis, const struct capture_info *capture)
{
	bool added;
	struct job_host *host = map_obtain_id(&diagnosis->hosts, capture ? capture->index : 0,
					      sizeof(*host), &added);

	if (added) {
		host->name = xstrdup(capture ? capture->host : diagnosis->options.host);
		host->end = INT64_MAX;
		host->lost_until = INT64_MIN;
	}
	return host;
}

void diagnosis_end_capture(struct diagnosis *diagnosis, const struct capture_info *capture,
			   int64_t end)
{
	host_of(diagnosis, capture)->end = end;
}

struct job_process *host_process(const struct job_host *host, int64_t pid)
{
	struct job_process **found = map_find_id(&host->by_pid, (uint64_t)pid);

	return found ? *found : NULL;
}

static const char *attribute_of(const struct process *process, const char *key)
{
	const char *value = attribute_find(process->attributes, process->attribute_count, key);

	return value ? value : "";
}

static size_t *living_of(struct job *job, int32_t rank, bool *added)
{
	return map_obtain_id(&job->living, (uint64_t)rank, sizeof(size_t), added);
}

/* A rank that comes back after all its processes have ended begins a new attempt. */
static struct job *find_job(struct diagnosis *diagnosis, const struct job_process *tracked,
			    const struct process *process)
{
	const struct job_process *parent = host_process(tracked->host, process->ppid);
	struct buffer *key = &diagnosis->scratch;
	struct job **latest, *job;
	const size_t *living;
	int64_t restarts = 0;

	if (parent && parent != tracked && parent->given_rank == process->rank &&
	    (parent->rank >= 0 || parent->progress_count))
		return parent->job;
	parse_integer(attribute_of(process, "TORCHELASTIC_RESTART_COUNT"), 0, 1 << 20, &restarts);
	key->size = 0;
	if (*process->job || process->rank >= 0)
		buffer_printf(key, "%" PRId64 " %s", restarts, process->job);
	else
		buffer_printf(key, "children of %d on %s", process->ppid, tracked->host->name);
	latest =
		map_obtain(&diagnosis->latest_attempts, key->data, key->size, sizeof(void *), NULL);
	living = *latest ? map_find_id(&(*latest)->living, (uint64_t)process->rank) : NULL;
	if (*latest && (process->rank < 0 || !living || *living))
		return *latest;

	job = map_obtain_id(&diagnosis->jobs, diagnosis->job_serial++, sizeof(*job), NULL);
	job->name = job_text(job, process->job);
	job->key = job_text(job, buffer_text(key));
	job->attempt = *latest ? (*latest)->attempt + 1 : (int32_t)restarts;
	job->world_size = -1;
	return *latest = job;
}

static void leave_job(struct diagnosis *diagnosis, struct job_process *tracked)
{
	struct job *job = tracked->job, **latest;

	if (!tracked->ended)
		--*living_of(job, tracked->given_rank, NULL);
	comm_leave_all(tracked);
	tracked->job = NULL;
	if (--job->process_count)
		return;
	latest = map_find_text(&diagnosis->latest_attempts, job->key);
	if (latest && *latest == job)
		map_remove(&diagnosis->latest_attempts, latest);
	map_clear(&job->living);
	map_clear(&job->texts);
	map_remove(&diagnosis->jobs, job);
}

static void replace_text(char **text, const char *with)
{
	free(*text);
	*text = xstrdup(with);
}

/* A live capture may learn who a process is only after its first events. */
static void identify(struct diagnosis *diagnosis, struct job_process *tracked,
		     const struct process *process)
{
	const char *role = attribute_of(process, "role");

	tracked->revision = process->revision;
	tracked->ppid = process->ppid;
	tracked->local_rank = process->local_rank;
	tracked->is_worker = strcmp(role, "worker") == 0;
	tracked->is_launcher = strcmp(role, "launcher") == 0;
	replace_text(&tracked->comm, process->comm);
	replace_text(&tracked->cgroup, attribute_of(process, "cgroup"));
	replace_text(&tracked->visible_devices, attribute_of(process, "CUDA_VISIBLE_DEVICES"));
	if (tracked->job && tracked->given_rank == process->rank)
		return;
	if (tracked->job)
		leave_job(diagnosis, tracked);
	tracked->job = find_job(diagnosis, tracked, process);
	tracked->job->process_count++;
	tracked->rank = tracked->given_rank = process->rank;
	*living_of(tracked->job, process->rank, NULL) += !tracked->ended;
	if (process->rank >= 0)
		tracked->job->world_size = MAX(tracked->job->world_size, process->world_size);
}

void process_ended(struct job_process *process, int64_t time)
{
	if (process->ended)
		return;
	process->ended = true;
	process->end = time;
	--*living_of(process->job, process->given_rank, NULL);
}

static struct job_process *process_of_event(struct diagnosis *diagnosis, const struct event *event)
{
	const struct process *process = event->thread->process;
	struct job_process *tracked, **by_pid;
	bool added;

	tracked = map_obtain_id(&diagnosis->processes, process->index, sizeof(*tracked), &added);
	if (!added)
		return tracked;
	tracked->index = process->index;
	tracked->host = host_of(diagnosis, event->capture);
	tracked->pid = process->pid;
	tracked->first_seen = tracked->last_progress = event->ts;
	tracked->history.settled = tracked->history.current.start = event->ts;
	tracked->blind_until = tracked->uncounted_until = INT64_MIN;
	identify(diagnosis, tracked, process);
	by_pid =
		map_obtain_id(&tracked->host->by_pid, (uint64_t)process->pid, sizeof(void *), NULL);
	/* An exec ends the old program without an event of its own. */
	if (*by_pid)
		process_ended(*by_pid, event->ts);
	return *by_pid = tracked;
}

struct job_thread *thread_of_event(struct diagnosis *diagnosis, const struct event *event)
{
	uint32_t index = event->thread->index;
	struct job_thread **cached = &diagnosis->thread_cache[index % THREAD_CACHE], *thread;
	bool added = false;

	if (!*cached || (*cached)->index != index)
		*cached = map_obtain_id(&diagnosis->threads, index, sizeof(**cached), &added);
	thread = *cached;
	if (added) {
		thread->index = index;
		thread->process = process_of_event(diagnosis, event);
		thread->is_main = event->thread->tid == thread->process->pid;
	}
	if (thread->process->revision != event->thread->process->revision)
		identify(diagnosis, thread->process, event->thread->process);
	thread->last_seen = event_end(event);
	return thread;
}

static void free_process(struct diagnosis *diagnosis, struct job_process *process)
{
	struct event *events[] = { process->snapshot, process->waiting_snapshot,
				   process->affinity, process->throttle,
				   process->oom,      process->exit };
	struct job_process **by_pid = map_find_id(&process->host->by_pid, (uint64_t)process->pid);

	if (by_pid && *by_pid == process)
		map_remove(&process->host->by_pid, by_pid);
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		free(events[i]);
	failures_forget(process, INT64_MAX);
	drop_kept(&process->open);
	drop_kept(&process->incoming);
	drop_kept(&process->unfinished);
	vec_free(&process->open);
	vec_free(&process->incoming);
	vec_free(&process->unfinished);
	history_free(diagnosis, &process->history);
	leave_job(diagnosis, process);
	free(process->comm);
	free(process->cgroup);
	free(process->visible_devices);
	map_remove(&diagnosis->processes, process);
}

static bool is_gone(const struct job_process *process, int64_t before)
{
	return process->ended && process->end < before;
}

void diagnosis_forget(struct diagnosis *diagnosis, int64_t before)
{
	struct job_thread *thread;
	struct job_process *process;
	struct job_host *host;

	memset(diagnosis->thread_cache, 0, sizeof(diagnosis->thread_cache));
	map_for_each(thread, &diagnosis->threads) {
		if (thread->last_seen < before || is_gone(thread->process, before))
			map_remove(&diagnosis->threads, thread);
	}
	map_for_each(process, &diagnosis->processes) {
		if (is_gone(process, before)) {
			free_process(diagnosis, process);
			continue;
		}
		history_forget(diagnosis, &process->history, before);
		failures_forget(process, before);
	}
	map_for_each(host, &diagnosis->hosts)
		devices_forget(host, before);
}

void diagnosis_free(struct diagnosis *diagnosis)
{
	struct job_process *process;
	struct job_host *host;

	if (!diagnosis)
		return;
	map_for_each(process, &diagnosis->processes)
		free_process(diagnosis, process);
	map_for_each(host, &diagnosis->hosts) {
		devices_forget(host, INT64_MAX);
		vec_free(&host->xids);
		free(host->name);
	}
	map_clear(&diagnosis->hosts);
	map_clear(&diagnosis->threads);
	map_clear(&diagnosis->meanings);
	buffer_free(&diagnosis->scratch);
	free((char *)diagnosis->options.host);
	free(diagnosis);
}
