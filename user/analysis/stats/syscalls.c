/* System calls by name, and input and output by file. */
#include "analysis/label.h"
#include "analysis/stats/report.h"

static bool is_syscall(const struct event_type *type)
{
	return type->kind == KIND_SYSCALL;
}

static bool is_short_counter(const struct event_type *type)
{
	return type->kind == KIND_COUNTER && strcmp(type->name, "short_syscalls") == 0;
}

static bool is_syscall_or_counter(const struct event_type *type)
{
	return is_syscall(type) || is_short_counter(type);
}

enum {
	RET,
	BYTES,
	PATH
};

static const char *const syscall_fields[] = { "ret", "bytes", "path", NULL };

/* The state of a report on system calls. */
struct syscalls {
	struct groups groups;
	struct field_places places;
	VEC(uint8_t) directions; /* by type index: the enum direction, plus one once it is known */
};

static void free_syscalls(struct syscalls *syscalls)
{
	groups_free(&syscalls->groups);
	field_places_free(&syscalls->places);
	vec_free(&syscalls->directions);
}

static bool has_failed(const struct event *event, const int8_t *at)
{
	int64_t result = integer_at(event, at[RET], 0);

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
	.finish = finish_timing_report,
};

struct syscall {
	struct group group;
	int64_t short_calls, errors, bytes;
};

static void add_syscall(void *state, const struct event *event)
{
	struct syscalls *syscalls = state;
	const int8_t *at = field_places_of(&syscalls->places, event->type, syscall_fields);
	struct syscall *syscall;

	if (is_syscall(event->type)) {
		syscall = group_of_type(&syscalls->groups, event->type, sizeof(*syscall));
		group_add(&syscall->group, event);
		accumulate(&syscall->errors, has_failed(event, at));
	} else {
		syscall = group_named(&syscalls->groups, event_label(event, FIELD_SYSCALL),
				      sizeof(*syscall));
		accumulate(&syscall->short_calls, event_int(event, FIELD_CALLS, 0));
		accumulate(&syscall->errors, event_int(event, FIELD_ERRORS, 0));
		accumulate(&syscall->group.other_time, event_int(event, FIELD_TOTAL_NS, 0));
	}
	accumulate(&syscall->bytes, integer_at(event, at[BYTES], 0));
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
	struct groups *groups = &((struct syscalls *)state)->groups;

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
	free_syscalls(state);
}

const struct stats_report syscall_sum_report = {
	.name = "syscall_sum",
	.title = "Syscall Summary",
	.columns = REPORT_COLUMNS(TIMING_COLUMNS("Num Calls"), "Name", "Short Calls", "Errors",
				  "Bytes"),
	.needs = "system calls",
	.state_size = sizeof(struct syscalls),
	.wants = is_syscall_or_counter,
	.add = add_syscall,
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

static enum direction direction_of(const char *syscall)
{
	static const char *const reads[] = { "read", "recv", "getdents" };
	static const char *const writes[] = { "write", "send", "splice", "copy_file_range" };

	for (size_t i = 0; i < ARRAY_SIZE(reads); i++) {
		if (strstr(syscall, reads[i]))
			return READ;
	}
	for (size_t i = 0; i < ARRAY_SIZE(writes); i++) {
		if (strstr(syscall, writes[i]))
			return WRITE;
	}
	return NEITHER;
}

static bool is_file_call(const struct event_type *type)
{
	return is_short_counter(type) ||
	       (is_syscall(type) &&
		(strcmp(type->category, "io") == 0 || strcmp(type->category, "file") == 0));
}

static void add_short_io(struct groups *groups, const struct event *event)
{
	enum direction direction = direction_of(event_label(event, FIELD_SYSCALL));
	struct file *file;

	if (direction == NEITHER || event_int(event, FIELD_BYTES, 0) <= 0)
		return;
	file = group_named(groups, SHORT_CALLS, sizeof(*file));
	accumulate(&file->calls, event_int(event, FIELD_CALLS, 0));
	accumulate(&file->errors, event_int(event, FIELD_ERRORS, 0));
	accumulate(&file->group.other_time, event_int(event, FIELD_TOTAL_NS, 0));
	accumulate(&file->bytes[direction], event_int(event, FIELD_BYTES, 0));
}

static enum direction direction_of_type(struct syscalls *syscalls, const struct event_type *type)
{
	uint8_t *known = vec_at(&syscalls->directions, type->index);

	if (!*known)
		*known = direction_of(type->name) + 1;
	return *known - 1;
}

static void add_io(void *state, const struct event *event)
{
	struct syscalls *syscalls = state;
	const int8_t *at = field_places_of(&syscalls->places, event->type, syscall_fields);
	const char *path = label_at(event, at[PATH]);
	struct file *file;

	if (!is_syscall(event->type)) {
		add_short_io(&syscalls->groups, event);
		return;
	}
	if (!*path && strcmp(event->type->category, "io") != 0)
		return;
	file = group_named(&syscalls->groups, *path ? path : "(unknown file)", sizeof(*file));
	accumulate(&file->calls, 1);
	accumulate(&file->errors, has_failed(event, at));
	accumulate(&file->group.other_time, event->dur);
	accumulate(&file->bytes[direction_of_type(syscalls, event->type)],
		   integer_at(event, at[BYTES], 0));
	file->longest = MAX(file->longest, event->dur);
}

static void finish_io(void *state, struct rows *rows)
{
	struct groups *groups = &((struct syscalls *)state)->groups;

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
	free_syscalls(state);
}

const struct stats_report io_sum_report = {
	.name = "io_sum",
	.title = "File I/O Summary",
	.columns = REPORT_COLUMNS("Time (%)", "Total Time (ns)", "Num Calls", "Max (ns)",
				  "Bytes Read", "Bytes Written", "Errors", "File"),
	.needs = "system calls on files",
	.state_size = sizeof(struct syscalls),
	.wants = is_file_call,
	.add = add_io,
	.finish = finish_io,
};
