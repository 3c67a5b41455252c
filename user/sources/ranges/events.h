/* The labels of ranges, and the events that are made of them. For the event thread. */
#pragma once

#include "sources/ranges/family.h"

/* The text that came with a record, for free(), or NULL if it has none or it cannot be read. */
char *range_label(const struct range_record *record, const struct traced_process *process);

/* Each borrows from its arguments, and lasts until `end`. */
struct event range_event(const struct range *range, int64_t end);
struct event step_event(enum type_id type, int64_t number, int64_t start, int64_t end);
struct event inferred_forward_event(int64_t start, int64_t end);
