/* Verbs events by name and by what was asked for or what came of it. */
#include "analysis/stats/report.h"

struct verb {
	struct group group;
	const char *detail; /* a name that the reader owns, or NULL */
	int64_t failed, bytes;
	bool has_bytes;
};

static bool is_verb(const struct event_type *type)
{
	return type_is(type, CLASS_VERBS);
}

static const char *detail_of(const struct event *event)
{
	static const enum field_id candidates[] = { FIELD_OPCODE, FIELD_EVENT, FIELD_STATE,
						    FIELD_QP_TYPE, FIELD_STATUS };

	for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
		int field = type_field(event->type, candidates[i]);

		if (event_has_at(event, field) && event->type->fields[field].type == VALUE_ENUM)
			return enum_name_of(event->type->fields[field].names,
					    event->values[field].i);
	}
	return NULL;
}

/* Some functions return a status, and others a pointer. */
static bool has_failed(const struct event *event)
{
	int result = type_field(event->type, FIELD_RET);

	if (!event_has_at(event, result))
		return event_int(event, FIELD_STATUS, 0) || event_int(event, FIELD_FATAL, 0);
	return (event->type->fields[result].type == VALUE_HEX) == (event->values[result].u == 0);
}

static void add_verb(void *state, const struct event *event)
{
	const char *detail = detail_of(event);
	int64_t bytes = event_int(event, FIELD_BYTES, -1);
	struct verb *verb = group_keyed(state, event->type->name, detail ? detail : "",
					detail ? strlen(detail) : 0, sizeof(*verb));

	group_add(&verb->group, event);
	if (strcmp(verb->group.name, GROUP_OF_OTHERS) != 0)
		verb->detail = detail;
	verb->has_bytes |= bytes >= 0;
	if (has_failed(event))
		verb->failed++;
	else if (bytes > 0)
		verb->bytes = add_saturating(verb->bytes, bytes);
}

/* Posts take no time that can be seen, so the order is by number. */
static int compare_verbs(const void *left, const void *right)
{
	const struct verb *a = *(struct verb *const *)left, *b = *(struct verb *const *)right;
	int order = COMPARE(b->group.timing.count, a->group.timing.count);

	if (!order)
		order = strcmp(a->group.name, b->group.name);
	return order ? order : strcmp(a->detail ? a->detail : "", b->detail ? b->detail : "");
}

static void finish(void *state, struct rows *rows)
{
	struct groups *groups = state;

	groups_sort(groups, rows);
	vec_sort(&groups->sorted, compare_verbs);
	vec_for_each(group, &groups->sorted) {
		const struct verb *verb = (struct verb *)*group;
		const struct timing *timing = &verb->group.timing;

		row_int(rows, (int64_t)timing->count);
		row_int(rows, verb->failed);
		row_known_int(rows, verb->has_bytes ? verb->bytes : -1);
		row_known_int(rows, timing->total ? timing->total : -1);
		row_known_int(rows, timing->total ? timing->max : -1);
		row_text(rows, verb->group.name);
		row_text(rows, verb->detail);
		row_end(rows);
	}
	groups_free(groups);
}

const struct stats_report verbs_sum_report = {
	.name = "verbs_sum",
	.title = "RDMA Verbs Summary",
	.columns = REPORT_COLUMNS("Count", "Failed", "Bytes", "Total Time (ns)", "Max (ns)", "Name",
				  "Detail"),
	.needs = "verbs calls",
	.state_size = sizeof(struct groups),
	.wants = is_verb,
	.add = add_verb,
	.size = groups_size,
	.finish = finish,
};
