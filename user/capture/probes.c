#include "capture/probes.h"

#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>

#include "base/text.h"
#include "capture/coverage.h"
#include "capture/state.h"
#include "capture/uprobes.h"
#include "target/maps.h"

#define EXAMINED_LIMIT 8192

/* Outlives the file's users and holds no descriptor, so that libc is read once and no mount pinned.
 */
struct examined {
	struct site_list list;
	size_t users;
};

enum share {
	SHARE_FILE,    /* probed once for every user of the file */
	SHARE_PROCESS, /* probed for each process */
	SHARE_GPU_JOB, /* the same, once the process is known to be part of a GPU job */
};

/* Probes that come and go together. */
struct probe_set {
	struct links links;
	bool tried;
	bool entry_only;
	int error;
	int64_t live_since;
};

struct probed_file {
	struct examined *examined;
	struct probe_set set;
	size_t users; /* a prediction counts as one for good */
	struct binary *binary;
};

struct use {
	struct probed_file *file;
	struct binary *binary; /* as this process reaches it */
	struct probe_set own, for_gpu_job;
};

struct probed_process {
	VEC(struct use) uses;
	bool gpu_job;
};

void probes_init(struct probes *probes, struct capture *capture)
{
	enum scope_kind scope = capture->options->scope;

	probes->capture = capture;
	/* A file's return probes reach every container on the node, and might kill one. */
	probes->per_file = (scope == SCOPE_COMMAND || scope == SCOPE_ALL) &&
			   capture->kernel.features.return_probes_under_seccomp;
	planner_init(&probes->planner, capture);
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
}

/* NULL for a file with nothing to probe or to say. */
static struct probed_file *file_of(struct probes *probes, struct binary *binary)
{
	struct file_key key = file_key_of(binary_fd(binary));
	struct examined *examined;
	struct probed_file *file;
	uint64_t inode;
	bool is_new;

	if (probes->unheard)
		return NULL;
	forget_unused(probes, EXAMINED_LIMIT);
	examined = map_obtain(&probes->examined, &key, sizeof(key), sizeof(*examined), &is_new);
	if (is_new)
		sites_find(&probes->planner, binary, &examined->list);
	if (!examined->list.sites.count && !examined->list.notes.count)
		return NULL;

	inode = kernel_real_inode(&probes->capture->kernel, binary_fd(binary));
	key = (struct file_key){ inode ? 0 : key.device, inode ? inode : key.inode, key.size,
				 key.modified };
	file = map_obtain(&probes->files, &key, sizeof(key), sizeof(*file), &is_new);
	if (is_new) {
		*file = (struct probed_file){ .examined = examined, .binary = binary_get(binary) };
		examined->users++;
	}
	return file;
}

static void put_file(struct probes *probes, struct probed_file *file)
{
	if (--file->users)
		return;
	closer_add(probes->capture->kernel.closer, &file->set.links);
	binary_put(file->binary);
	file->examined->users--;
	map_remove(&probes->files, file);
}

static enum share share_of(const struct probes *probes, const struct site *site)
{
	if ((site->flags & API_GPU_JOBS_ONLY) && probes->capture->options->scope == SCOPE_ALL)
		return SHARE_GPU_JOB;
	return probes->per_file && !(site->flags & API_PER_PROCESS) ? SHARE_FILE : SHARE_PROCESS;
}

/* `request` is NULL for a whole file. */
static void attach_set(struct probes *probes, struct probe_set *set, const struct use *use,
		       enum share share, const struct probe_request *request)
{
	const struct kernel *kernel = &probes->capture->kernel;
	struct uprobe_target target = {
		.fd = binary_fd(use->binary),
		.image = request ? request->image : 0,
		.entry_only = !kernel->features.return_probes ||
			      (request && request->seccomp &&
			       !kernel->features.return_probes_under_seccomp),
		.give_up = &probes->given_up,
	};
	VEC(struct site) chosen = { 0 };

	if (set->tried)
		return;
	vec_for_each(site, &use->file->examined->list.sites) {
		if (share_of(probes, site) == share)
			*vec_add(&chosen) = *site;
	}
	if (probes->given_up || (request && request->ended))
		set->error = -ECANCELED;
	else
		set->error =
			uprobes_attach(kernel, &target, chosen.items, chosen.count, &set->links);
	if (set->error)
		closer_add(kernel->closer, &set->links);
	set->tried = true;
	set->entry_only = target.entry_only;
	set->live_since = capture_now(probes->capture);
	vec_free(&chosen);
}

static struct notice *notice_about(const struct use *use, const struct probe_request *request,
				   enum source_id source)
{
	struct notice *notice = notice_new(NOTICE_COVERAGE, binary_path(use->binary));

	notice->image = request->image;
	notice->source = source;
	notice->mapped = notice->since = request->time;
	notice->file = (uintptr_t)use->file;
	return notice;
}

static void report_set(struct probes *probes, const struct probe_set *set, const struct use *use,
		       enum share share, const struct probe_request *request)
{
	const struct site_list *list = &use->file->examined->list;
	uint32_t functions[SOURCE_COUNT] = { 0 };

	vec_for_each(site, &list->sites)
		functions[site->source] += share_of(probes, site) == share;
	for (enum source_id source = 0; source < SOURCE_COUNT; source++) {
		struct notice *notice;

		if (!functions[source])
			continue;
		notice = notice_about(use, request, source);
		notice->functions = functions[source];
		notice->gap_reason = request->reason;
		notice->since = MAX(request->time, set->live_since);
		text_copy(notice->version, sizeof(notice->version), sites_version(list, source));
		text_copy(notice->build_id, sizeof(notice->build_id), binary_build_id(use->binary));
		if (set->error == -ECANCELED || set->error == -ESRCH) {
			notice->since = INT64_MAX; /* the process or the capture ended first */
		} else if (set->error) {
			notice->state = "failed";
			notice->since = request->time;
			snprintf(notice->detail, sizeof(notice->detail),
				 "cannot attach uprobes: %s; see 'sidelight check'",
				 strerror(-set->error));
		} else if (set->entry_only) {
			notice->state = "entry_only";
			text_copy(
				notice->detail, sizeof(notice->detail),
				"return probes are off, or would kill a process under seccomp on this kernel");
		} else {
			notice->state = "live";
		}
		mailbox_send(&probes->capture->notices, notice);
	}
}

static void cover(struct probes *probes, struct probe_set *set, const struct use *use,
		  enum share share, const struct probe_request *request)
{
	attach_set(probes, set, use, share, share == SHARE_FILE ? NULL : request);
	report_set(probes, set, use, share, request);
}

static void add_use(struct probes *probes, const struct probe_request *request,
		    struct probed_file *file, struct binary *binary)
{
	struct probed_process *process =
		map_obtain_id(&probes->processes, request->image, sizeof(*process), NULL);
	struct use *added;

	vec_for_each(use, &process->uses) {
		if (use->file == file)
			return;
	}
	added = vec_add(&process->uses);
	*added = (struct use){ file, binary_get(binary) };
	file->users++;
	cover(probes, &file->set, added, SHARE_FILE, request);
	cover(probes, &added->own, added, SHARE_PROCESS, request);
	vec_for_each(note, &file->examined->list.notes) {
		struct notice *notice = notice_about(added, request, note->source);

		notice->state = note->state;
		text_copy(notice->detail, sizeof(notice->detail), note->detail);
		mailbox_send(&probes->capture->notices, notice);
	}

	process->gpu_job |= file->examined->list.marks_gpu_job;
	vec_for_each(use, &process->uses) {
		if (process->gpu_job && !use->for_gpu_job.tried)
			cover(probes, &use->for_gpu_job, use, SHARE_GPU_JOB, request);
	}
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
		add_use(probes, request, parent->uses.items[i].file, parent->uses.items[i].binary);
}

static const struct site_list *predict_one(struct probes *probes, struct binary *binary)
{
	struct probed_file *file = probes->per_file ? file_of(probes, binary) : NULL;

	if (!file || file->users)
		return NULL;
	file->users++;
	attach_set(probes, &file->set, &(struct use){ file, binary }, SHARE_FILE, NULL);
	return &file->examined->list;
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

static void release_process(struct probes *probes, struct probed_process *process)
{
	vec_for_each(use, &process->uses) {
		closer_add(probes->capture->kernel.closer, &use->own.links);
		closer_add(probes->capture->kernel.closer, &use->for_gpu_job.links);
		binary_put(use->binary);
		put_file(probes, use->file);
	}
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
	mailbox_send(&probes->capture->notices, notice);
}

void probes_release_all(struct probes *probes)
{
	struct probed_process *process;
	struct probed_file *file;

	map_for_each(process, &probes->processes)
		release_process(probes, process);
	map_for_each(file, &probes->files)
		put_file(probes, file);
}
