/*
 * A libFuzzer target for the reader and all that summarises what it reads.
 *
 * Checksums would stop nearly every mutation at the door. So an input that does not begin like a
 * trace is taken as the contents of blocks, separated by "|BLOCK|", and given valid ones.
 */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "analysis/condition.h"
#include "analysis/diagnosis/diagnosis.h"
#include "analysis/diff/diff.h"
#include "analysis/info/overview.h"
#include "analysis/omissions.h"
#include "analysis/stats/catalog.h"
#include "analysis/stats/run.h"
#include "fuzz.h"
#include "job/filter.h"
#include "trace/block.h"
#include "trace/format.h"

#define SEPARATOR "|BLOCK|"

static void add_block(struct buffer *file, uint32_t number, const uint8_t *content, size_t size)
{
	size_t room = ZSTD_compressBound(size);
	uint8_t *header = buffer_reserve(file, BLOCK_HEADER_SIZE + room);
	struct block block = {
		.version = FORMAT_VERSION,
		.flags = BLOCK_CHECKPOINT,
		.number = number,
		.latest = INT64_C(10000000000),
		.size = (uint32_t)size,
		.packed_size =
			(uint32_t)ZSTD_compress(header + BLOCK_HEADER_SIZE, room, content, size, 1),
	};

	block_encode(&block, header);
	file->size += BLOCK_HEADER_SIZE + block.packed_size;
}

static void wrap(struct buffer *file, const uint8_t *data, size_t size)
{
	const uint8_t *end = data + size, *next;
	uint32_t number = 0;

	while ((next = memmem(data, (size_t)(end - data), SEPARATOR, strlen(SEPARATOR)))) {
		add_block(file, number++, data, (size_t)(next - data));
		data = next + strlen(SEPARATOR);
	}
	add_block(file, number, data, (size_t)(end - data));
}

static void check_event(const struct event *event)
{
	if (event->dur < 0 || event->type->kind >= KIND_COUNT ||
	    event->type->field_count > EVENT_MAX_FIELDS)
		abort();
	free(event_clone(event));
}

static void drop_row(struct rows *rows, const struct cell *cells, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (cells[i].kind == CELL_TEXT)
			free(xstrdup(cells[i].text));
	}
}

static void summarize(struct trace_reader *reader, struct model *model)
{
	struct stats_run run = { model, .by_rank = true };
	struct rows rows = { drop_row };
	struct omissions omissions = { 0 };
	struct overview overview = { model };
	const struct stats_report *report;

	for (size_t i = 0; (report = stats_report_at(i)); i++)
		stats_run_include(&run, report, report->list ? &rows : NULL);
	for (const struct event *event; (event = trace_reader_next(reader));) {
		check_event(event);
		model_note(model, event);
		stats_run_add(&run, event);
		omissions_add(&omissions, event);
		overview_add(&overview, event);
	}
	for (size_t i = 0; (report = stats_report_at(i)); i++)
		stats_run_finish(&run, report, &rows);
	overview_finish(&overview);
	omissions_describe(&omissions, &rows.notes);
	describe_condition(reader, &rows.notes);
	stats_run_free(&run);
	overview_free(&overview);
	omissions_free(&omissions);
	buffer_free(&rows.notes);
}

static void filter_and_compare(struct trace_reader *reader, struct model *model)
{
	struct run_summary run = { 0 };
	struct filter filter = { 0 };
	struct diff diff = { 0 };
	const struct event *event;

	spans_parse(&filter.steps, "1-");
	spans_parse(&filter.ranks, "0");
	while ((event = trace_reader_next(reader))) {
		model_note(model, event);
		filter_survey(&filter, model, event);
		run_survey(&run, model, event, true);
	}
	model_meet_all(model);
	model_arrange(model);
	run_plan(&run, model, (struct span){ INT64_MIN, INT64_MAX }, false);
	if (!run.steps)
		run_ignore_steps(&run);
	if (filter_prepare(&filter, reader, model, NULL) < 0)
		trace_reader_rewind(reader);
	while ((event = trace_reader_next(reader))) {
		if (filter_passes(&filter, event))
			run_add(&run, event);
	}
	diff_compare(&diff, &run, &run, 0);
	diff_free(&diff);
	run_free(&run);
	filter_free(&filter);
}

static void judge(struct trace_reader *reader, struct model *model)
{
	struct report report;
	int64_t end = 0;

	for (const struct event *event; (event = trace_reader_next(reader));) {
		if (!model_repeats(model, event))
			model_add(model, event);
	}
	model_checkpoint(model);
	for (size_t i = 0; i < trace_reader_capture_count(reader); i++)
		end = MAX(end, trace_reader_capture(reader, i)->end);
	diagnose(model, end, true, &report);
	report_free(&report);
}

static void read_all_ways(struct trace_reader *reader)
{
	void (*const ways[])(struct trace_reader *, struct model *) = { summarize, judge,
									filter_and_compare };
	struct model model = { .hang_after = 1000, .hang_after_attach = 1000 };

	model_read_from(&model, reader);
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		ways[i](reader, &model);
		trace_reader_rewind(reader);
		model_rewind(&model);
	}
	model_free(&model);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("trace", 0);
	char *path = xasprintf("/proc/self/fd/%d", fd);
	struct buffer file = { 0 };
	struct trace_reader *reader;

	if (block_has_magic(data, size))
		buffer_add(&file, data, size);
	else
		wrap(&file, data, size);
	if (write(fd, file.data, file.size) != (ssize_t)file.size)
		abort();
	if (trace_reader_open(&reader, (const char *const *)&path, 1, NULL) == 0) {
		read_all_ways(reader);
		trace_reader_close(reader);
	}
	buffer_free(&file);
	free(path);
	close(fd);
	return 0;
}
