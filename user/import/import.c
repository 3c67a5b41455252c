#include "import/import.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "import/load.h"
#include "trace/foreign.h"

#define DEEPEST_DIRECTORY 8
#define MOST_AT_ONCE 8
#define MOST_BYTES_AT_ONCE (32 << 20) /* on disk; in gzip, that takes up to 300 MiB of memory */

struct load {
	const char *path;
	off_t bytes;
	pthread_t thread;
	bool has_thread;
	struct timeline timeline;
	int rc;
	struct error err;
};

/* The files from `taken` up to `started` are being loaded. */
struct loads {
	const import_paths *paths;
	size_t taken, started, most;
	off_t bytes;
	struct load ring[MOST_AT_ONCE];
};

static bool has_profilers_name(const char *path)
{
	static const char *const suffixes[] = { ".json", ".json.gz", ".sqlite", ".sqlite.gz" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		if (text_ends_with(path, suffixes[i]))
			return !has_companion_name(path);
	}
	return false;
}

static int is_shown(const struct dirent *entry)
{
	return *entry->d_name != '.';
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded. */
static int list_directory(const char *path, int depth, import_paths *paths, struct error *err)
{
	struct dirent **entries;
	int count = scandir(path, &entries, is_shown, alphasort), rc = 0;

	if (count < 0)
		return error_set_errno(err, errno, "cannot open %s", path);
	for (int i = 0; i < count; i++) {
		char *name = xasprintf("%s%s%s", path, text_ends_with(path, "/") ? "" : "/",
				       entries[i]->d_name);
		struct stat status;

		if (lstat(name, &status) == 0 && S_ISDIR(status.st_mode))
			rc = rc == 0 && depth < DEEPEST_DIRECTORY
				     ? list_directory(name, depth + 1, paths, err)
				     : rc;
		else if (has_profilers_name(name))
			*vec_add(paths) = xstrdup(name);
		free(name);
		free(entries[i]);
	}
	free(entries);
	return rc;
}

static int list(const char *path, import_paths *paths, struct error *err)
{
	size_t before = paths->count;
	struct stat status;
	int rc;

	if (stat(path, &status) < 0)
		return error_set_errno(err, errno, "cannot open %s", path);
	if (!S_ISDIR(status.st_mode)) {
		*vec_add(paths) = xstrdup(path);
		return 0;
	}
	rc = list_directory(path, 0, paths, err);
	if (rc == 0 && paths->count == before)
		return error_set(
			err, ENOENT,
			"the directory %s holds no *.json, *.json.gz, *.sqlite or *.sqlite.gz file.\n"
			"Name the files themselves if they are called otherwise. A *.nsys-rep needs 'nsys export --type sqlite' first.",
			path);
	return rc;
}

int import_inputs_add(struct import_inputs *inputs, const char *path, struct error *err)
{
	int rc = list(path, &inputs->paths, err);

	for (size_t i = inputs->is_named.count; i < inputs->paths.count; i++)
		*vec_add(&inputs->is_named) = strcmp(inputs->paths.items[i], path) == 0;
	return rc;
}

void import_inputs_free(struct import_inputs *inputs)
{
	vec_for_each(path, &inputs->paths)
		free(*path);
	vec_free(&inputs->paths);
	vec_free(&inputs->is_named);
}

static void *run_load(void *context)
{
	struct load *load = context;

	load->rc = timeline_load(&load->timeline, load->path, &load->err);
	return NULL;
}

/* Small files load side by side. A large one is alone in memory. */
static void start_loads(struct loads *loads)
{
	while (loads->started < MIN(loads->paths->count, loads->taken + loads->most)) {
		const char *path = loads->paths->items[loads->started];
		struct stat status;
		off_t bytes = stat(path, &status) == 0 ? status.st_size : 0;
		struct load *load = &loads->ring[loads->started % MOST_AT_ONCE];

		if (loads->started > loads->taken && bytes > MOST_BYTES_AT_ONCE - loads->bytes)
			return;
		*load = (struct load){ path, bytes };
		load->has_thread = pthread_create(&load->thread, NULL, run_load, load) == 0;
		if (!load->has_thread)
			run_load(load);
		loads->started++;
		loads->bytes += bytes;
	}
}

static struct load *take_load(struct loads *loads)
{
	struct load *load = &loads->ring[loads->taken++ % MOST_AT_ONCE];

	if (load->has_thread)
		pthread_join(load->thread, NULL);
	loads->bytes -= load->bytes;
	return load;
}

static void account(const struct timeline *timeline, const char *path, struct import_totals *totals)
{
	uint64_t on_gpu = 0, graphs = 0;

	vec_for_each(span, &timeline->spans) {
		on_gpu += is_on_gpu(span);
		graphs += span->kind == SPAN_GRAPH;
		totals->kernels += span->kind == SPAN_KERNEL;
		totals->transfers += span->kind == SPAN_COPY || span->kind == SPAN_MEMSET;
		totals->steps += span->kind == SPAN_STEP;
	}
	totals->files++;
	totals->events += timeline->spans.count;
	totals->ranks_from_devices |=
		timeline->rank_from && strcmp(timeline->rank_from, RANK_FROM_DEVICE) == 0;
	if (timeline->damage)
		log_warning("%s is not whole: %s.\nIts %s whole events were imported.", path,
			    timeline->damage, format_count(timeline->spans.count).text);
	if (!on_gpu)
		log_warning(
			"%s has no GPU events, so only its host's were imported.%s", path,
			timeline->damage
				? ""
				: "\nProfile with ProfilerActivity.CUDA, or with nsys's '-t cuda', on a machine where CUPTI works.");
	if (timeline->first_flaw)
		log_warning(
			"%s was read past its flaws: %s.\nEvents left out: %s. Imported without their last arguments: %s.",
			path, timeline->first_flaw, format_count(timeline->flawed_left_out).text,
			format_count(timeline->flawed_kept).text);
	if (graphs)
		log_note(
			"%s times its CUDA graphs as wholes, so they count as computing and their kernels are in no table.\nTo see those, profile with nsys's '--cuda-graph-trace=node'.",
			path);
	if (timeline->untimely)
		log_warning("%s has %s %s, which the trace leaves out.", path,
			    format_count(timeline->untimely).text,
			    timeline->untimely == 1 ? "event with an impossible time"
						    : "events with impossible times");
}

static int write_load(struct load *load, struct import_output *output, struct import_totals *totals,
		      struct error *err)
{
	int rc = capture_write(output, &load->timeline, load->path, err);

	if (rc == 0)
		account(&load->timeline, load->path, totals);
	else if (rc > 0)
		log_note("%s is a copy of an earlier file, and was left out.", load->path);
	return MIN(rc, 0);
}

static int leave_out(const struct import_inputs *inputs, size_t index, const struct load *load,
		     struct error *err)
{
	const char *why = load->err.text;

	if (inputs->paths.count == 1 ||
	    (load->rc != -ENODATA && (load->rc != -EINVAL || inputs->is_named.items[index]))) {
		*err = load->err;
		return load->rc;
	}
	log_warning("%.*s\nIt was left out.", (int)strcspn(why, "\n"), why);
	return 0;
}

int import_all(const struct import_inputs *inputs, struct import_output *output,
	       struct import_totals *totals, struct error *err)
{
	/* One more than the CPUs, so that none idles while a file is written. */
	long most = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1) + 1;
	struct loads loads = { &inputs->paths, .most = (size_t)MIN(most, MOST_AT_ONCE) };
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < inputs->paths.count; i++) {
		struct load *load;

		start_loads(&loads);
		load = take_load(&loads);
		rc = load->rc == 0 ? write_load(load, output, totals, err)
				   : leave_out(inputs, i, load, err);
		timeline_free(&load->timeline);
	}
	while (loads.taken < loads.started)
		timeline_free(&take_load(&loads)->timeline);
	if (rc == 0 && !totals->files)
		return error_set(err, EINVAL, "none of the files could be imported.");
	return rc;
}
