/* A libFuzzer target for the importer. What it writes must read back whole, and be judged. */
#include <sys/mman.h>
#include <unistd.h>

#include "analysis/diagnosis/diagnosis.h"
#include "fuzz.h"
#include "import/import.h"

static void judge(const char *path, uint64_t expected)
{
	struct model model = { .hang_after = 1000, .hang_after_attach = 1000 };
	struct trace_reader *reader;
	struct report report;
	uint64_t events = 0;

	if (trace_reader_open(&reader, &path, 1, NULL) < 0)
		abort();
	model_read_from(&model, reader);
	for (const struct event *event; (event = trace_reader_next(reader));) {
		events += event->type->kind <= KIND_RANGE;
		model_add(&model, event);
	}
	if (events != expected || !trace_reader_capture(reader, 0)->complete)
		abort();
	model_checkpoint(&model);
	diagnose(&model, trace_reader_capture(reader, 0)->end, true, &report);
	report_free(&report);
	model_free(&model);
	trace_reader_close(reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char path[] = "/tmp/fuzz-import-XXXXXX"; /* SQLite follows links, and a memfd has no name */
	struct import_output output = { memfd_create("trace", 0) };
	char *trace = xasprintf("/proc/self/fd/%d", output.fd);
	struct import_totals totals = { 0 };
	struct import_inputs inputs = { 0 };
	int fd = mkstemp(path);
	struct error err;

	if (write(fd, data, size) != (ssize_t)size)
		abort();
	if (import_inputs_add(&inputs, path, &err) == 0 &&
	    import_all(&inputs, &output, &totals, &err) == 0)
		judge(trace, totals.events);
	import_inputs_free(&inputs);
	import_output_free(&output);
	unlink(path);
	free(trace);
	close(fd);
	close(output.fd);
	return 0;
}
