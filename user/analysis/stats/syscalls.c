/* System calls by name, and input and output by file. */
#include "analysis/stats/report.h"

static bool is_syscall(const struct event_type *type)
{
	return type->kind == KIND_SYSCALL;
}

static bool is_syscall_or_counter(const struct event_type *type)
{
	return is_syscall(type) || type->id == TYPE_SHORT_SYSCALLS;
}

static bool has_failed(const struct event *event)
{
	int64_t result = event_int(event, FIELD_RET, 0);

	return result < 0 && result >= -4095;
}

static void accumulate(int64_t *sum, int64_t amount)
{
	*sum = add_saturating(*sum, MAX(amount, 0));
}

static void add_stored(void *state, const struct event *event)
{
	group_add(group_of_type(state, event->type, sizeof(struct group)), event);
}

const struct stats_report osrt_sum_report = {
	.name = "osrt_sum",
	.title = "OS Runtime Summary",
	.columns = REPORT_COLUMNS(TIMING_COLUMNS("Num Calls"), "Name"),
	.needs = "system calls that took as long as --syscall-threshold",
	.state_size = sizeof(struct groups),
	.wants = is_syscall,
	.add = add_stored,
	.size = groups_size,
	.finish = finish_timing_report,
};

struct syscall {
	struct group group;
	int64_t short_calls, errors, bytes;
};

static void add_syscall(void *state, const struct event *event)
{
	struct syscall *syscall;

	if (is_syscall(event->type)) {
		syscall = group_of_type(state, event->type, sizeof(*syscall));
		group_add(&syscall->group, event);
		accumulate(&syscall->errors, has_failed(event));
	} else {
		syscall = group_named(state, event_label(event, FIELD_SYSCALL), sizeof(*syscall));
		accumulate(&syscall->short_calls, event_int(event, FIELD_CALLS, 0));
		accumulate(&syscall->errors, event_int(event, FIELD_ERRORS, 0));
		accumulate(&syscall->group.other_time, event_int(event, FIELD_TOTAL_NS, 0));
	}
	accumulate(&syscall->bytes, event_int(event, FIELD_BYTES, 0));
}

/* Short calls have a total but no durations of their own, so they leave the spread unknown. */
static void row_with_short_calls(struct rows *rows, const struct groups *groups,
				 const struct syscall *syscall)
{
	const struct timing *stored = &syscall->group.timing;
	int64_t calls = add_saturating(syscall->short_calls, (int64_t)stored->count);
	int64_t total = group_time(&syscall->group);

	row_real(rows, group_share(groups, &syscall->group));
	row_int(rows, total);
	row_int(rows, calls);
	row_real(rows, (double)total / (double)calls);
	row_unknown(rows);
	row_unknown(rows);
	row_known_int(rows, stored->count ? stored->max : -1);
	row_unknown(rows);
}

static void finish_syscalls(void *state, struct rows *rows)
{
	struct groups *groups = state;

	groups_sort(groups, rows);
	vec_for_each(group, &groups->sorted) {
		const struct syscall *syscall = (struct syscall *)*group;

		if (syscall->short_calls)
			row_with_short_calls(rows, groups, syscall);
		else
			row_timing(rows, groups, *group);
		row_text(rows, syscall->group.name);
		row_int(rows, syscall->short_calls);
		row_int(rows, syscall->errors);
		row_int(rows, syscall->bytes);
		row_end(rows);
	}
	groups_free(groups);
}

const struct stats_report syscall_sum_report = {
	.name = "syscall_sum",
	.title = "Syscall Summary",
	.columns = REPORT_COLUMNS(TIMING_COLUMNS("Num Calls"), "Name", "Short Calls", "Errors",
				  "Bytes"),
	.needs = "system calls",
	.state_size = sizeof(struct groups),
	.wants = is_syscall_or_counter,
	.add = add_syscall,
	.size = groups_size,
	.finish = finish_syscalls,
};

/* Short calls are counted without their file. */
#define SHORT_CALLS "(short calls, any file)"

enum direction {
	READ,
	WRITE,
	NEITHER
};

struct file {
	struct group group;
	int64_t calls, errors, longest, bytes[NEITHER + 1];
};

static enum direction direction_of(uint64_t classes)
{
	if (classes & CLASS_READ)
		return READ;
	return classes & CLASS_WRITE ? WRITE : NEITHER;
}

static bool is_file_call(const struct event_type *type)
{
	return type->id == TYPE_SHORT_SYSCALLS || type_is(type, CLASS_IO | CLASS_FILE);
}

static void add_short_io(struct groups *groups, const struct event *event)
{
	enum direction direction = direction_of(syscall_classes(event_label(event, FIELD_SYSCALL)));
	struct file *file;

	if (direction == NEITHER || event_int(event, FIELD_BYTES, 0) <= 0)
		return;
	file = group_named(groups, SHORT_CALLS, sizeof(*file));
	accumulate(&file->calls, event_int(event, FIELD_CALLS, 0));
	accumulate(&file->errors, event_int(event, FIELD_ERRORS, 0));
	accumulate(&file->group.other_time, event_int(event, FIELD_TOTAL_NS, 0));
	accumulate(&file->bytes[direction], event_int(event, FIELD_BYTES, 0));
}

static void add_io(void *state, const struct event *event)
{
	const char *path = event_label(event, FIELD_PATH);
	struct file *file;

	if (!is_syscall(event->type)) {
		add_short_io(state, event);
		return;
	}
	if (!*path && !event_is(event, CLASS_IO))
		return;
	file = group_named(state, *path ? path : "(unknown file)", sizeof(*file));
	accumulate(&file->calls, 1);
	accumulate(&file->errors, has_failed(event));
	accumulate(&file->group.other_time, event->dur);
	accumulate(&file->bytes[direction_of(event->type->classes)],
		   event_int(event, FIELD_BYTES, 0));
	file->longest = MAX(file->longest, event->dur);
}

static void finish_io(void *state, struct rows *rows)
{
	struct groups *groups = state;

	groups_sort(groups, rows);
	vec_for_each(group, &groups->sorted) {
		const struct file *file = (struct file *)*group;
		bool is_short = strcmp(file->group.name, SHORT_CALLS) == 0;

		row_real(rows, group_share(groups, *group));
		row_int(rows, group_time(*group));
		row_int(rows, file->calls);
		row_known_int(rows, is_short ? -1 : file->longest);
		row_int(rows, file->bytes[READ]);
		row_int(rows, file->bytes[WRITE]);
		row_int(rows, file->errors);
		row_text(rows, file->group.name);
		row_end(rows);
		if (is_short)
			rows_note(
				rows,
				"'record --syscall-threshold 0' gives short calls their files too.");
	}
	groups_free(groups);
}

const struct stats_report io_sum_report = {
	.name = "io_sum",
	.title = "File I/O Summary",
	.columns = REPORT_COLUMNS("Time (%)", "Total Time (ns)", "Num Calls", "Max (ns)",
				  "Bytes Read", "Bytes Written", "Errors", "File"),
	.needs = "system calls on files",
	.state_size = sizeof(struct groups),
	.wants = is_file_call,
	.add = add_io,
	.size = groups_size,
	.finish = finish_io,
};
