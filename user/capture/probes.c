#include "capture/probes.h"

#include <glob.h>

#include "base/text.h"
#include "capture/probe_set.h"
#include "capture/state.h"

#define EXAMINED_LIMIT 8192

/* Outlives the file's users and holds no descriptor, so that libc is read once and no mount pinned.
 */
struct examined {
	struct site_list list;
	size_t users;
};

struct probed_file {
	struct examined *examined;
	struct probe_set set;
	size_t users; /* a prediction counts as one for good */
	struct binary *binary;
};

struct use {
	struct probed_file *file;
	struct probe_place place;
	VEC(struct probe_set) sets; /* the process's own */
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
			   capture->kernel.features.return_probes_under_seccomp &&
			   capture->options->budget == 0;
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
		*file = (struct probed_file){ .examined = examined,
					      .set = { SHARE_FILE, EVERY, EVERY },
					      .binary = binary_get(binary) };
		examined->users++;
	}
	return file;
}

static void put_file(struct probes *probes, struct probed_file *file)
{
	if (--file->users)
		return;
	probe_set_detach(probes, &file->set);
	binary_put(file->binary);
	file->examined->users--;
	map_remove(&probes->files, file);
}

static struct probe_place place_of(const struct probed_file *file, struct binary *binary)
{
	return (struct probe_place){ &file->examined->list, binary, (uintptr_t)file };
}

/* As few as can be, since each is slow to close; but a budget detaches group by group. */
static void choose_sets(const struct probes *probes, struct use *use)
{
	bool by_group = probes->capture->options->budget > 0;

	vec_for_each(site, &use->place.list->sites) {
		struct probe_set wanted = { share_of(probes, site),
					    by_group ? (int)site->source : EVERY,
					    by_group ? (int)group_of(site) : EVERY };
		bool known = wanted.share == SHARE_FILE;

		vec_for_each(set, &use->sets)
			known |= set->share == wanted.share && set->source == wanted.source &&
				 set->group == wanted.group;
		if (!known)
			*vec_add(&use->sets) = wanted;
	}
}

static void attach_due(struct probes *probes, struct probed_process *process,
		       const struct probe_request *request)
{
	vec_for_each(use, &process->uses) {
		vec_for_each(set, &use->sets) {
			if (set->tried || (set->share == SHARE_GPU_JOB && !process->gpu_job))
				continue;
			probe_set_attach(probes, set, &use->place, request);
			probe_set_report(probes, set, &use->place, request, true);
		}
	}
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
	*added = (struct use){ file, place_of(file, binary_get(binary)) };
	file->users++;
	if (!file->set.tried)
		probe_set_attach(probes, &file->set, &added->place, NULL);
	probe_set_report(probes, &file->set, &added->place, request, true);
	probe_notes_report(probes, &added->place, request);
	choose_sets(probes, added);
	process->gpu_job |= added->place.list->marks_gpu_job;
	attach_due(probes, process, request);
}

void probes_steer(struct probes *probes, const struct probe_request *request, enum source_id source,
		  enum probe_group group, bool live)
{
	struct probed_process *process = map_find_id(&probes->processes, request->image);

	for (size_t i = 0; process && i < process->uses.count; i++) {
		struct use *use = &process->uses.items[i];

		vec_for_each(set, &use->sets) {
			if (set->source != (int)source || set->group != (int)group || !set->tried ||
			    set->paused != live)
				continue;
			if (live)
				probe_set_attach(probes, set, &use->place, request);
			else
				probe_set_detach(probes, set);
			probe_set_report(probes, set, &use->place, request, false);
		}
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
		add_use(probes, request, parent->uses.items[i].file,
			parent->uses.items[i].place.binary);
}

static const struct site_list *predict_one(struct probes *probes, struct binary *binary)
{
	struct probed_file *file = probes->per_file ? file_of(probes, binary) : NULL;
	struct probe_place place;

	if (!file || file->users)
		return NULL;
	file->users++;
	place = place_of(file, binary);
	probe_set_attach(probes, &file->set, &place, NULL);
	return place.list;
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
		vec_for_each(set, &use->sets)
			probe_set_detach(probes, set);
		vec_free(&use->sets);
		binary_put(use->place.binary);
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
