#include "export/perfetto/late_begins.h"

#define MAX_WAITING 32768

void late_begins_add(struct late_begins *late, struct packets *packets, const struct slice *slice)
{
	struct slice *copy = vec_add(&late->slices);

	*copy = *slice;
	copy->event = event_clone(slice->event);
	packets_end_slice(packets, slice);
	if (late->slices.count == MAX_WAITING)
		late_begins_flush(late, packets);
}

void late_begins_flush(struct late_begins *late, struct packets *packets)
{
	while (late->slices.count) {
		const struct slice *slice = &late->slices.items[--late->slices.count];

		packets_begin_slice(packets, slice);
		late->unwritten_from = MAX(late->unwritten_from, slice->span.start + 1);
		free((struct event *)slice->event);
	}
}

void late_begins_free(struct late_begins *late)
{
	vec_for_each(slice, &late->slices)
		free((struct event *)slice->event);
	vec_free(&late->slices);
}
