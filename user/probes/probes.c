#include "probes/probes.h"

#include <fcntl.h>
#include <glob.h>

#include "base/clock.h"
#include "base/text.h"
#include "probes/notice.h"
#include "probes/probe_set.h"
#include "probes/reports.h"
#include "target/maps.h"

#define EXAMINED_LIMIT 8192
#define SAMPLE_LENGTH (10 * NS_PER_MS)

/*
 * Outlives the file's users and holds no descriptor, so that libc is read once and no mount pinned.
 */
struct examined {
	struct site_list list;
	size_t users;
};

int probes_init(struct probes *probes, const struct prober_setup *setup)
{
	probes->setup = *setup;
	for (enum source_id source = 0; source < SOURCE_COUNT; source++)
		probes->left_out |=
			setup->sources[source].hot == HOT_LEFT_OUT ? SOURCE_BIT(source) : 0;
	planner_init(&probes->planner, &probes->setup);
	return write_guards_start(&probes->guards, setup->kernel->closer);
}

static void forget_unused(struct probes *probes, size_t keep)
{
	struct examined *examined;

	map_for_each(examined, &probes->examined) {
		if (map_count(&probes->examined) <= keep)
			break;
		if (!examined->users) {
			sites_free(&examined->list);
			map_remove(&probes->examined, examined);
		}
	}
}

void probes_free(struct probes *probes)
{
	forget_unused(probes, 0);
	planner_free(&probes->planner);
	write_guards_free(probes->guards);
}

static struct examined *examine(struct probes *probes, struct binary *binary)
{
	struct examined *examined;
	bool is_new;

	forget_unused(probes, EXAMINED_LIMIT);
	examined = map_obtain(&probes->examined, binary_key(binary), sizeof(struct file_key),
			      sizeof(*examined), &is_new);
	if (is_new)
		sites_find(&probes->planner, binary, &examined->list);
	return examined;
}

static void begin_use(struct probes *probes, struct file_use *use)
{
	use->sets.count = 0;
	while (use->sets.count < use->file->sets.count)
		(void)vec_add(&use->sets);
	probe_notes_report(probes, use);
	if (use->file->list->marks_gpu_job)
		probes_mark(probes, use->request.image, TRAIT_GPU_JOB);
	use->file->needs_update = true;
	probes->gap_is_open |= use->request.reason != NULL;
}

static void measure_costs(struct probes *probes)
{
	int rc = probe_costs_measure(probes->setup.kernel, &probes->costs);

	if (rc < 0)
		log_warning(
			"the overhead budget is not kept: cannot measure what a probe costs: %s.",
			strerror(-rc));
}

/* Takes the sites from the file as `binary` saw it, and guards them against what came after. */
static void take_content(struct probes *probes, struct probed_file *file, struct binary *binary)
{
	file->binary = binary_get(binary);
	file->examined = examine(probes, binary);
	file->examined->users++;
	file->list = &file->examined->list;
	file->guard = NULL;
	file->error = write_guard_new(&file->guard, probes->guards, binary);
	file->needs_update = true;
	probe_sets_choose(probes, file);
	vec_for_each(set, &file->sets) {
		if (set->source != EVERY && probes->setup.sources[set->source].pause_reason &&
		    !probes->costs.pair)
			measure_costs(probes);
	}
}

static void drop_content(struct probed_file *file)
{
	write_guard_release(file->guard);
	binary_put(file->binary);
	file->examined->users--;
}

/*
 * The kernel keeps the instruction under a probe until its last link is closed, so those go first.
 */
static void renew(struct probes *probes, struct probed_file *file)
{
	struct binary *binary;
	int64_t since;
	int fd;

	if (write_guard_has_links(file->guard) || probes->given_up)
		return;
	fd = fcntl(binary_fd(file->binary), F_DUPFD_CLOEXEC, 0);
	binary = fd < 0 ? NULL : binary_open(fd, binary_path(file->binary));
	if (!binary)
		return;
	probe_sets_update(probes, file); /* its users hear that the old probes went */
	since = write_guard_tripped(file->guard) - probes->setup.epoch;
	drop_content(file);
	take_content(probes, file, binary);
	binary_put(binary);
	vec_for_each(use, &file->uses) {
		(*use)->request.time = MAX((*use)->request.time, since);
		(*use)->request.reason = REASON_REWRITTEN;
		begin_use(probes, *use);
	}
}

static bool was_written(const struct probed_file *file)
{
	if (file->guard)
		write_guard_check(file->guard);
	return file->guard && write_guard_tripped(file->guard);
}

/* NULL for a file with nothing to probe or to say. */
static struct probed_file *file_of(struct probes *probes, struct binary *binary)
{
	const struct file_key *key = binary_key(binary);
	const struct site_list *list;
	struct probed_file *file;
	uint64_t inode[2] = { key->device, key->inode }, real;
	bool is_new;

	if (probes->unheard)
		return NULL;
	/* Reading a large library takes a while, and what is known already need not wait for it. */
	if (probes->gap_is_open && !map_find(&probes->examined, key, sizeof(*key)))
		probes_apply(probes);
	list = &examine(probes, binary)->list;
	if (!list->sites.count && !list->notes.count)
		return NULL;

	real = kernel_real_inode(probes->setup.kernel, binary_fd(binary));
	if (real) {
		inode[0] = 0;
		inode[1] = real;
	}
	file = map_obtain(&probes->files, inode, sizeof(inode), sizeof(*file), &is_new);
	if (is_new)
		take_content(probes, file, binary);
	if (was_written(file))
		renew(probes, file);
	return file;
}

static void add_use(struct probes *probes, const struct probe_request *request,
		    struct probed_file *file, struct binary *binary)
{
	struct probed_process *process =
		map_obtain_id(&probes->processes, request->image, sizeof(*process), NULL);
	struct file_use *added;

	vec_for_each(use, &process->uses) {
		if ((*use)->file == file)
			return;
	}
	added = xcalloc(1, sizeof(*added));
	*added = (struct file_use){ process, file, binary_get(binary), *request };
	*vec_add(&process->uses) = added;
	*vec_add(&file->uses) = added;
	begin_use(probes, added);
}

void probes_map(struct probes *probes, const struct probe_request *request, struct binary *binary)
{
	struct probed_file *file = file_of(probes, binary);

	if (file)
		add_use(probes, request, file, binary);
}

void probes_fork(struct probes *probes, const struct probe_request *request, uint64_t parent_image)
{
	const struct probed_process *parent = map_find_id(&probes->processes, parent_image);

	for (size_t i = 0; parent && i < parent->uses.count; i++)
		add_use(probes, request, parent->uses.items[i]->file,
			parent->uses.items[i]->binary);
}

/* For a change to what the process wishes, which each of its files must then take into account. */
static struct probed_process *change_process(struct probes *probes, uint64_t image)
{
	struct probed_process *process =
		map_obtain_id(&probes->processes, image, sizeof(*process), NULL);

	vec_for_each(use, &process->uses)
		(*use)->file->needs_update = true;
	return process;
}

void probes_mark(struct probes *probes, uint64_t image, enum process_trait trait)
{
	change_process(probes, image)->traits |= trait;
}

void probes_steer(struct probes *probes, uint64_t image, enum source_id source,
		  enum probe_group group, enum probe_wish wish)
{
	change_process(probes, image)->wishes[source][group] = wish;
	if (wish == WISH_SAMPLE)
		*vec_add(&probes->samples) = (struct sample){ image, source, group };
}

void probes_leave_out(struct probes *probes, enum source_id source, bool left_out)
{
	struct probed_file *file;

	probes->left_out &= ~SOURCE_BIT(source);
	probes->left_out |= left_out ? SOURCE_BIT(source) : 0;
	map_for_each(file, &probes->files)
		file->needs_update = true;
}

static const struct site_list *predict_one(struct probes *probes, struct binary *binary)
{
	struct probed_file *file = probes->setup.per_file ? file_of(probes, binary) : NULL;

	if (!file || file->predicted)
		return NULL;
	file->predicted = file->needs_update = true;
	return file->list;
}

static void predict_companions(struct probes *probes, const char *beside, const char *pattern)
{
	char *full = xasprintf("%.*s%s", (int)(path_basename(beside) - beside), beside, pattern);
	glob_t matches;

	if (glob(full, 0, NULL, &matches) == 0) {
		for (size_t i = 0; i < matches.gl_pathc; i++) {
			int fd = open_regular(matches.gl_pathv[i]);
			struct binary *binary =
				fd < 0 ? NULL : binary_open(fd, matches.gl_pathv[i]);

			if (binary)
				predict_one(probes, binary);
			binary_put(binary);
		}
		globfree(&matches);
	}
	free(full);
}

void probes_predict(struct probes *probes, struct binary *binary)
{
	const struct site_list *list = predict_one(probes, binary);

	for (size_t i = 0; list && i < list->libraries.count; i++) {
		const char *const *pattern = list->libraries.items[i].table->companions;

		for (; pattern && *pattern; pattern++)
			predict_companions(probes, binary_path(binary), *pattern);
	}
}

static void end_use(struct probes *probes, struct file_use *use)
{
	struct probed_file *file = use->file;
	size_t kept = 0;

	probe_sets_leave(probes, use);
	vec_for_each(other, &file->uses) {
		if (*other != use)
			file->uses.items[kept++] = *other;
	}
	file->uses.count = kept;
	file->needs_update = true;
	binary_put(use->binary);
	vec_free(&use->sets);
	free(use);
}

static void release_process(struct probes *probes, struct probed_process *process)
{
	vec_for_each(use, &process->uses)
		end_use(probes, *use);
	vec_free(&process->uses);
	map_remove(&probes->processes, process);
}

void probes_release(struct probes *probes, uint64_t image)
{
	struct probed_process *process = map_find_id(&probes->processes, image);
	struct notice *notice = notice_new(NOTICE_RELEASED, "");

	if (process)
		release_process(probes, process);
	notice->image = image;
	mailbox_send(probes->setup.notices, notice);
}

void probes_release_all(struct probes *probes)
{
	struct probed_process *process;
	struct probed_file *file;

	map_for_each(process, &probes->processes)
		release_process(probes, process);
	map_for_each(file, &probes->files)
		file->predicted = false;
}

/* A file is read again once it has stood still from one review to the next. */
static void review_content(struct probes *probes, struct probed_file *file)
{
	struct file_key before = file->rewritten;

	if (!was_written(file))
		return;
	file->rewritten = file_key_of(binary_fd(file->binary));
	if (memcmp(&before, &file->rewritten, sizeof(before)) == 0)
		renew(probes, file);
}

void probes_review(struct probes *probes, int64_t now, const struct map *oldest_calls)
{
	struct probed_file *file;

	map_for_each(file, &probes->files) {
		review_content(probes, file);
		vec_for_each(use, &file->uses) {
			const int64_t *oldest = map_find_id(oldest_calls, (*use)->request.image);

			probe_sets_review(*use, oldest ? *oldest : now);
		}
		file->needs_update = true;
	}
}

static void update_files(struct probes *probes)
{
	struct probed_file *file;

	map_for_each(file, &probes->files) {
		if (!file->uses.count && !file->predicted) {
			drop_content(file);
			vec_free(&file->sets);
			vec_free(&file->uses);
			map_remove(&probes->files, file);
		} else if (file->needs_update) {
			file->needs_update = false;
			probe_sets_update(probes, file);
		}
	}
}

void probes_apply(struct probes *probes)
{
	const struct timespec length = to_timespec(SAMPLE_LENGTH);

	update_files(probes);
	probes->gap_is_open = false;
	if (!probes->samples.count)
		return;
	nanosleep(&length, NULL);
	vec_for_each(sample, &probes->samples)
		change_process(probes, sample->image)->wishes[sample->source][sample->group] =
			WISH_PAUSED;
	vec_free(&probes->samples);
	update_files(probes);
}
