/* Calls and collectives by the line, or failing that the native function, that made them. */
#include <inttypes.h>

#include "analysis/stats/report.h"
#include "base/text.h"
#include "job/call_site.h"

struct site_total {
	struct group group;
	char *function, *place;
};

struct sites {
	struct groups groups;
	struct buffer place;
	uint64_t missed;
};

static bool may_have_stack(const struct event_type *type)
{
	return type->kind == KIND_CALL || type_is(type, CLASS_COLLECTIVE);
}

static void add_call(void *state, const struct event *event)
{
	const struct frame *frame = call_site(event->stack);
	struct sites *sites = state;
	struct site_total *site;

	if (!frame) {
		sites->missed += event_is(event, CLASS_ALLOC | CLASS_COLLECTIVE);
		return;
	}
	sites->place.size = 0;
	if (frame->python)
		buffer_printf(&sites->place, "%s:%" PRIu32, frame->file, frame->line);
	else
		buffer_printf(&sites->place, "%s+0x%" PRIx64, path_basename(frame->file),
			      frame->offset);
	site = group_keyed(&sites->groups, event_name(event), sites->place.data, sites->place.size,
			   sizeof(*site));
	group_add(&site->group, event);
	if (!site->place && strcmp(site->group.name, GROUP_OF_OTHERS) != 0) {
		site->function = xstrdup(frame->function);
		site->place = xstrdup(buffer_text(&sites->place));
	}
}

static void finish_sites(void *state, struct rows *rows)
{
	struct sites *sites = state;

	groups_sort(&sites->groups, rows);
	vec_for_each(group, &sites->groups.sorted) {
		struct site_total *site = (struct site_total *)*group;

		row_timing(rows, &sites->groups, *group);
		row_text(rows, site->group.name);
		row_symbol(rows, site->function);
		row_text(rows, site->place);
		row_end(rows);
		free(site->function);
		free(site->place);
	}
	if (sites->missed && sites->groups.sorted.count)
		rows_note(rows, "%s allocations and collectives have no stack, and are left out.",
			  format_count(sites->missed).text);
	buffer_free(&sites->place);
	groups_free(&sites->groups);
}

const struct stats_report callsite_sum_report = {
	.name = "callsite_sum",
	.title = "Call Site Summary",
	.columns = REPORT_COLUMNS(TIMING_COLUMNS("Num Calls"), "Name", "Function", "Call Site"),
	.needs = "calls with stacks",
	.state_size = sizeof(struct sites),
	.wants = may_have_stack,
	.add = add_call,
	.size = groups_size,
	.finish = finish_sites,
	.outer_cuda_calls = true,
};
