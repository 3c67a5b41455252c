#include "analysis/condition.h"

#include <inttypes.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "trace/join.h"

/* When a whole job is killed, every one of its files has the same fault. */
#define DESCRIBED_FAULTS 6

struct faults {
	struct buffer *out;
	size_t count;
};

static void add_fault(struct faults *faults, const char *path, const char *format, ...)
	PRINTF_LIKE(3, 4);

static void add_fault(struct faults *faults, const char *path, const char *format, ...)
{
	va_list args;

	if (++faults->count > DESCRIBED_FAULTS || !faults->out)
		return;
	text_escape_controls(faults->out, path);
	va_start(args, format);
	buffer_vprintf(faults->out, format, args);
	va_end(args);
	buffer_add_text(faults->out, "\n");
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static void find_capture_faults(const struct capture_status *capture, struct faults *faults)
{
	if (capture->damaged_chunks)
		add_fault(faults, capture->path,
			  " is damaged in %u chunk%s. What is whole was read; the rest is missing.",
			  capture->damaged_chunks, plural(capture->damaged_chunks));
	if (capture->missing_chunks)
		add_fault(faults, capture->path, " lacks %u chunk%s of its capture.",
			  capture->missing_chunks, plural(capture->missing_chunks));
	if (!capture->finished)
		add_fault(
			faults, capture->path,
			" is incomplete: it stops after %s. The tracer was killed, ran out of disk "
			"or is still writing, or the file was cut short.",
			format_duration(capture->end - capture->start).text);
	if (capture->omitted_open)
		add_fault(faults, capture->path, " leaves out %" PRIu64 " open events: too many.",
			  capture->omitted_open);
}

static void find_faults(const struct trace_reader *reader, struct faults *faults)
{
	struct map unfinished = { 0 };

	for (size_t i = 0; i < trace_reader_capture_count(reader); i++) {
		const struct capture_status *capture = trace_reader_capture(reader, i);

		find_capture_faults(capture, faults);
		if (!capture->finished)
			map_intern(&unfinished, capture->path);
	}
	for (size_t i = 0; i < trace_reader_file_count(reader); i++) {
		const struct file_status *file = trace_reader_file(reader, i);

		if (!file->bytes)
			add_fault(faults, file->path, " is empty.");
		else if (file->lost_capture)
			add_fault(
				faults, file->path,
				" is damaged where it begins, and a capture in it cannot be read.");
		else if (file->cut && !map_find_text(&unfinished, file->path))
			add_fault(
				faults, file->path,
				" is incomplete: its end is cut off or damaged. What is whole was read.");
	}
	if (trace_reader_exhausted(reader))
		add_fault(faults, "",
			  "parts were skipped, as they need more memory than a reader takes.");
	map_clear(&unfinished);
}

bool trace_is_complete(const struct trace_reader *reader)
{
	struct faults faults = { 0 };

	find_faults(reader, &faults);
	return !faults.count;
}

static void describe_unjoined(const struct trace_reader *reader, struct buffer *out)
{
	const struct capture_status *first = NULL;
	size_t unjoined = 0, recorded = 0;

	for (size_t i = 0; i < trace_reader_capture_count(reader); i++) {
		const struct capture_status *capture = trace_reader_capture(reader, i);

		recorded += !capture_is_imported(capture->info);
		if (capture_is_imported(capture->info) && !capture->joined && !unjoined++)
			first = capture;
	}
	if (!recorded || !first)
		return;
	buffer_printf(out, "%zu imported file%s in ", unjoined, unjoined == 1 ? "" : "s");
	text_escape_controls(out, first->path);
	buffer_add_text(
		out,
		" joined no recording: no one recorded process has that host and time, and that pid or rank.\n");
}

void describe_condition(const struct trace_reader *reader, struct buffer *out)
{
	struct faults faults = { out };

	find_faults(reader, &faults);
	if (faults.count > DESCRIBED_FAULTS)
		buffer_printf(
			out,
			"there are %zu more such faults; 'sidelight info' shows each capture.\n",
			faults.count - DESCRIBED_FAULTS);
	describe_unjoined(reader, out);
}

void describe_clocks(const struct model *model, struct buffer *out)
{
	int64_t uncertainty = model_clock_uncertainty(model);
	size_t hosts = map_count(&model->hosts);

	if (hosts < 2)
		return;
	buffer_printf(out, "%zu hosts are merged on wall-clock time, with ", hosts);
	if (uncertainty >= 0)
		buffer_printf(out, "a clock uncertainty of %s between any two.\n",
			      format_duration(uncertainty).text);
	else
		buffer_add_text(out,
				"an unknown clock uncertainty: not all were synchronised by NTP "
				"or PTP. Durations are exact, but order across hosts is not.\n");
}
