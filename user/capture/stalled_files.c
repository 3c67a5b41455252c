#include "capture/stalled_files.h"

#include "capture/state.h"
#include "target/offload.h"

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
		process_take_file(capture, file, stalled->opening->binary, stalled->opening->error);
	} else if (file->process->ended) {
		emit_gap(capture, file, file->process->end, 0);
	} else {
		file->reason = REASON_STALLED;
		*vec_add(&capture->stalled) = *stalled;
		return;
	}
	offload_free(stalled->opening);
}

void stalled_files_open(struct capture *capture, const struct mapped_file *file)
{
	struct stalled_file stalled = prepare(file);

	attempt(capture, &stalled);
}

void stalled_files_scan_later(struct capture *capture, struct traced_process *process, int64_t time)
{
	if (!process->ended)
		*vec_add(&capture->stalled) = prepare(&(struct mapped_file){
			process, { .path = "" }, false, time, REASON_STALLED });
}

void stalled_files_inherit(struct capture *capture, struct traced_process *child,
			   const struct traced_process *parent)
{
	for (size_t i = 0, count = capture->stalled.count; i < count; i++) {
		struct mapped_file file = capture->stalled.items[i].file;

		if (file.process != parent || child->ended)
			continue;
		file.process = child;
		file.time = capture_now(capture);
		*vec_add(&capture->stalled) = prepare(&file);
	}
}

void stalled_files_retry(struct capture *capture)
{
	struct stalled_files waiting = capture->stalled;

	capture->stalled = (struct stalled_files){ 0 };
	vec_for_each(stalled, &waiting)
		attempt(capture, stalled);
	vec_free(&waiting);
}

void stalled_files_checkpoint(struct capture *capture, int64_t now, bool last)
{
	vec_for_each(stalled, &capture->stalled)
		emit_gap(capture, &stalled->file, now, last ? 0 : EVENT_OPEN);
}

void stalled_files_end_process(struct capture *capture, const struct traced_process *process)
{
	size_t kept = 0;

	vec_for_each(stalled, &capture->stalled) {
		if (stalled->file.process != process) {
			capture->stalled.items[kept++] = *stalled;
			continue;
		}
		emit_gap(capture, &stalled->file, process->end, 0);
		capture->coverage.incomplete = true;
		offload_free(stalled->opening);
	}
	capture->stalled.count = kept;
}

void stalled_files_free(struct stalled_files *files)
{
	vec_for_each(stalled, files)
		offload_free(stalled->opening);
	vec_free(files);
}
