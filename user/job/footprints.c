#include "job/footprints.h"

#include "job/model.h"

#define MOST_FOOTPRINTS 32

void footprints_take(struct footprints *footprints, const struct event *event)
{
	struct footprint *items = footprints->list.items;
	size_t count = footprints->list.count;

	if (count >= 2 && items[count - 1].time - items[count - 2].time < footprints->spacing) {
		footprints->list.count--;
	} else if (count >= MOST_FOOTPRINTS) {
		footprints->list.count /= 2;
		for (size_t i = 0; i < footprints->list.count; i++)
			items[i] = items[2 * i + 1];
		footprints->spacing = (event->ts - items[0].time) / (MOST_FOOTPRINTS / 2);
	}
	*vec_add(&footprints->list) =
		(struct footprint){ event->ts,
				    { event_int(event, FIELD_ANONYMOUS_BYTES, -1),
				      event_int(event, FIELD_DESCRIPTORS, -1) },
				    event_int(event, FIELD_MINOR_FAULTS, -1),
				    event_int(event, FIELD_AVAILABLE_BYTES, -1) };
	keep_event(&footprints->latest, event);
}

void footprints_free(struct footprints *footprints)
{
	vec_free(&footprints->list);
	keep_event(&footprints->latest, NULL);
}
