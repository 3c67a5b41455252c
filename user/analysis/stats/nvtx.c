/* Ranges by name, with the columns of nsys's nvtx_sum. */
#include "analysis/stats/report.h"
#include "base/text.h"

#define STYLE_SIZE 16

struct named_range {
	struct group group;
	char style[STYLE_SIZE];
};

static bool is_named_range(const struct event_type *type)
{
	return type->kind == KIND_RANGE &&
	       !type_is(type, CLASS_STEP | CLASS_MARK | CLASS_WORK | CLASS_ON_GPU | CLASS_OPERATOR);
}

static void add_range(void *state, const struct event *event)
{
	char style[STYLE_SIZE] = "";
	struct named_range *range;

	text_copy(style, sizeof(style), event_text(event, FIELD_STYLE, event->type->source));
	range = group_keyed(state, event_name(event), style, sizeof(style), sizeof(*range));
	memcpy(range->style, style, sizeof(style));
	group_add(&range->group, event);
}

static void finish_ranges(void *state, struct rows *rows)
{
	struct groups *groups = state;

	groups_sort(groups, rows);
	vec_for_each(group, &groups->sorted) {
		row_timing(rows, groups, *group);
		row_text(rows, ((struct named_range *)*group)->style);
		row_text(rows, (*group)->name);
		row_end(rows);
	}
	groups_free(groups);
}

const struct stats_report nvtx_sum_report = {
	.name = "nvtx_sum",
	.title = "NVTX Range Summary",
	.columns = REPORT_COLUMNS(TIMING_COLUMNS("Instances"), "Style", "Range"),
	.needs = "ranges",
	.state_size = sizeof(struct groups),
	.wants = is_named_range,
	.add = add_range,
	.size = groups_size,
	.finish = finish_ranges,
};
