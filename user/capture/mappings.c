#include "capture/mappings.h"

#include <errno.h>

#include "base/text.h"
#include "capture/coverage.h"
#include "capture/state.h"
#include "kernel/descriptors.h"
#include "probes/prober.h"
#include "target/offload.h"

/* A file that a process has mapped, or with an empty path, all that it has. */
struct mapped_file {
	struct traced_process *process;
	struct mapping mapping;
	bool is_program; /* the mapping starts at the program's code */
	int64_t time;
	const char *reason; /* as in a struct probe_request */
};

struct opening {
	pid_t pid;
	struct mapping mapping;
	int error;
	struct binary *binary;
	char path[];
};

struct stalled_file {
	struct mapped_file file; /* its path is the opening's, which never changes */
	struct opening *opening;
};

struct mappings {
	struct map binaries; /* by file_key: a reference to each file that some process maps */
	VEC(struct stalled_file) stalled;
};

struct mappings *mappings_new(void)
{
	return xcalloc(1, sizeof(struct mappings));
}

struct binary *binary_share(struct capture *capture, struct binary *binary)
{
	bool is_new;
	struct binary **shared = map_obtain(&capture->mappings->binaries, binary_key(binary),
					    sizeof(struct file_key), sizeof(*shared), &is_new);

	if (is_new)
		*shared = binary_get(binary);
	return *shared;
}

/* An open file would keep its container's file system from being unmounted. */
void mappings_reap(struct capture *capture)
{
	struct binary **shared;

	map_for_each(shared, &capture->mappings->binaries) {
		if (!binary_is_shared(*shared)) {
			binary_put(*shared);
			map_remove(&capture->mappings->binaries, shared);
		}
	}
}

static void insert(struct capture *capture, struct traced_process *process,
		   struct traced_mapping mapping)
{
	const struct traced_mapping *added = process_add_mapping(process, mapping);

	for_each_hook(capture, mapped, process, added);
}

/* Returns whether `error` is one that hides all of a process's files alike. */
static bool report_blindness(struct capture *capture, const struct traced_process *process,
			     int64_t since, int error)
{
	if (error == -EACCES || error == -EPERM)
		coverage_blind(
			capture, process, since,
			"the tracer may not read its libraries, so no calls are seen; see 'sidelight check'");
	else if (is_out_of_descriptors(error))
		coverage_blind(capture, process, since, descriptor_shortage().text);
	else
		return false;
	return true;
}

/* Once the file is open. `binary` is NULL if it is not ELF, or on `error`, a negative errno. */
static void take_file(struct capture *capture, const struct mapped_file *file,
		      struct binary *binary, int error)
{
	const struct mapping *mapping = &file->mapping;

	/* What it held cannot be known. EINVAL is a device or the like, which holds no library. */
	if (error && error != -EINVAL &&
	    !report_blindness(capture, file->process, file->time, error))
		coverage_gap(capture, file->process, mapping->path, REASON_UNREADABLE, file->time,
			     capture_now(capture), 0);
	if (!binary)
		return;
	binary = binary_share(capture, binary);
	prober_map(capture->prober,
		   (struct probe_request){ file->process->image, file->time, file->reason,
					   file->process->seccomp },
		   binary);
	insert(capture, file->process,
	       (struct traced_mapping){ mapping->start, mapping->end,
					file->is_program ? binary_code_offset(binary)
							 : mapping->offset,
					binary_get(binary) });
}

static void open_file(void *data)
{
	struct opening *opening = data;
	int fd = mapping_open(opening->pid, &opening->mapping);

	opening->error = MIN(fd, 0);
	opening->binary = fd < 0 ? NULL : binary_open(fd, opening->path);
}

static void discard_opening(void *data)
{
	binary_put(((struct opening *)data)->binary);
}

static struct stalled_file prepare(const struct mapped_file *file)
{
	static const struct offload_kind kind = { open_file, discard_opening };
	size_t size = strlen(file->mapping.path) + 1;
	struct stalled_file prepared = { *file, offload_new(&kind, file->mapping.inode,
							    sizeof(struct opening) + size) };

	prepared.file.mapping.path = memcpy(prepared.opening->path, file->mapping.path, size);
	prepared.opening->pid = file->process->process.pid;
	prepared.opening->mapping = prepared.file.mapping;
	return prepared;
}

static void emit_gap(struct capture *capture, const struct mapped_file *file, int64_t to,
		     uint32_t flags)
{
	coverage_gap(capture, file->process, file->mapping.path, REASON_STALLED, file->time, to,
		     flags);
}

/* Frees it, unless it has to wait. */
static void attempt(struct capture *capture, struct stalled_file *stalled)
{
	struct mapped_file *file = &stalled->file;

	if (!*file->mapping.path && file->mapping.end == 0) {
		process_scan(capture, file->process, file->time, REASON_STALLED, NULL);
	} else if (offload_run(stalled->opening)) {
		take_file(capture, file, stalled->opening->binary, stalled->opening->error);
	} else if (file->process->ended) {
		emit_gap(capture, file, file->process->end, 0);
	} else {
		file->reason = REASON_STALLED;
		*vec_add(&capture->mappings->stalled) = *stalled;
		return;
	}
	offload_free(stalled->opening);
}

/* The process's list of mappings did not answer. */
static void scan_later(struct capture *capture, struct traced_process *process, int64_t time)
{
	if (!process->ended)
		*vec_add(&capture->mappings->stalled) = prepare(&(struct mapped_file){
			process, { .path = "" }, false, time, REASON_STALLED });
}

void process_map(struct capture *capture, struct traced_process *process,
		 const struct mapping *mapping, bool is_program, int64_t time, const char *reason)
{
	struct stalled_file prepared =
		prepare(&(struct mapped_file){ process, *mapping, is_program, time, reason });

	attempt(capture, &prepared);
}

struct scan {
	struct capture *capture;
	struct traced_process *process;
	int64_t time;
	const char *reason, *prefix;
};

static void take_mapping(void *context, const struct mapping *mapping)
{
	const struct scan *scan = context;

	if (!scan->prefix || text_starts_with(path_basename(mapping->path), scan->prefix))
		process_map(scan->capture, scan->process, mapping, false, scan->time, scan->reason);
}

void process_scan(struct capture *capture, struct traced_process *process, int64_t time,
		  const char *reason, const char *prefix)
{
	int rc = maps_each(process->process.pid, take_mapping,
			   &(struct scan){ capture, process, time, reason, prefix });

	if (rc == -ETIMEDOUT)
		scan_later(capture, process, time);
	else
		report_blindness(capture, process, time, rc);
}

void process_inherit_mappings(struct capture *capture, struct traced_process *child,
			      const struct traced_process *parent)
{
	vec_for_each(mapping, &parent->mappings) {
		binary_get(mapping->binary);
		insert(capture, child, *mapping);
	}
	for (size_t i = 0, count = capture->mappings->stalled.count; i < count; i++) {
		struct mapped_file file = capture->mappings->stalled.items[i].file;

		if (file.process != parent || child->ended)
			continue;
		file.process = child;
		file.time = capture_now(capture);
		*vec_add(&capture->mappings->stalled) = prepare(&file);
	}
}

void mappings_retry(struct capture *capture)
{
	struct mappings waiting = { .stalled = capture->mappings->stalled };

	capture->mappings->stalled = (struct mappings){ 0 }.stalled;
	vec_for_each(stalled, &waiting.stalled)
		attempt(capture, stalled);
	vec_free(&waiting.stalled);
}

bool mappings_checkpoint(struct capture *capture, int64_t now, bool last)
{
	vec_for_each(stalled, &capture->mappings->stalled)
		emit_gap(capture, &stalled->file, now, last ? 0 : EVENT_OPEN);
	return !capture->mappings->stalled.count;
}

void mappings_end_process(struct capture *capture, const struct traced_process *process)
{
	size_t kept = 0;

	vec_for_each(stalled, &capture->mappings->stalled) {
		if (stalled->file.process != process) {
			capture->mappings->stalled.items[kept++] = *stalled;
			continue;
		}
		emit_gap(capture, &stalled->file, process->end, 0);
		coverage_note_unread(capture);
		offload_free(stalled->opening);
	}
	capture->mappings->stalled.count = kept;
}

void mappings_free(struct capture *capture)
{
	vec_for_each(stalled, &capture->mappings->stalled)
		offload_free(stalled->opening);
	vec_free(&capture->mappings->stalled);
	mappings_reap(capture);
	free(capture->mappings);
}
