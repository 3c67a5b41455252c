#include "job/requests.h"

#include "job/intake.h"

#define MOST_NAMES 8

static void drop_name(struct model *model, struct map *by_name, struct requests *requests)
{
	model->step_count -= steps_forget(&requests->list, INT64_MAX);
	vec_free(&requests->list);
	map_remove(by_name, requests);
}

/* Names that hold a number come once each, and must not keep out one that recurs. */
static struct requests *requests_named(const struct intake *in, const char *name)
{
	struct map *by_name = &in->process->requests;
	struct requests *requests = map_find_text(by_name, name), *cheapest = map_first(by_name);

	if (requests)
		return requests;
	if (map_count(by_name) >= MOST_NAMES) {
		map_for_each(requests, by_name) {
			if ((requests->count > 1) != (cheapest->count > 1)
				    ? requests->count == 1
				    : requests->time < cheapest->time)
				cheapest = requests;
		}
		if (cheapest->count > 1 && cheapest->time > in->event->dur)
			return NULL;
		drop_name(in->model, by_name, cheapest);
	}
	return map_obtain_text(by_name, name, sizeof(*requests), NULL);
}

void requests_take(const struct intake *in)
{
	const struct event *event = in->event;
	struct requests *requests;
	struct step *request;

	if (history_trains(in->history)) {
		requests_forget(in->model, &in->process->requests, INT64_MAX);
		return;
	}
	requests = step_is_whole(event) ? requests_named(in, event_name(event)) : NULL;
	if (!requests)
		return;
	steps_make_room(in->model, &requests->list);
	request = vec_add(&requests->list);
	*request = (struct step){ event->ts, event->ts, event_end(event),
				  .number = (int32_t)(requests->count & INT32_MAX) };
	request->warm_up = requests->count++ < WARM_UP_STEPS;
	samples_copy(in, request);
	requests->time += event->dur;
	in->model->step_count += step_weight(request);
}

void requests_forget(struct model *model, struct map *by_name, int64_t before)
{
	struct requests *requests;

	map_for_each(requests, by_name) {
		model->step_count -= steps_forget(&requests->list, before);
		if (!requests->list.count)
			drop_name(model, by_name, requests);
	}
}
