/*
 * Collapsed stacks for flame graphs: "root;program;outer;inner MICROSECONDS". The root keeps CPU
 * samples apart from time in calls, which would otherwise count a spinning wait twice.
 */
#include <inttypes.h>

#include "analysis/imports.h"
#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "export/exporter.h"
#include "export/fields.h"

/* Beyond this the stacks so far are written out. Flame graph tools add up repeated lines. */
#define MAX_HELD_BYTES (48 << 20)
#define ENTRY_OVERHEAD 96

struct folded {
	struct sink *sink;
	struct map stacks; /* uint64_t nanoseconds, by line */
	size_t held_bytes;
	bool found_any;
	struct buffer line, frame;
};

static void add_name(struct folded *folded, const char *name)
{
	struct buffer *line = &folded->line;
	size_t start;

	if (line->size)
		buffer_add_text(line, ";");
	start = line->size;
	text_escape_controls(line, *name ? name : "[unknown]");
	for (size_t i = start; i < line->size; i++) {
		if (line->data[i] == ';')
			line->data[i] = ':';
	}
}

static void write_stacks(struct folded *folded)
{
	const uint64_t *ns;

	map_for_each(ns, &folded->stacks) {
		buffer_printf(&folded->sink->buffer, "%s %" PRIu64 "\n", (const char *)map_key(ns),
			      MAX((*ns + NS_PER_US / 2) / NS_PER_US, 1));
		sink_drain(folded->sink);
	}
	map_clear(&folded->stacks);
	folded->held_bytes = 0;
}

static void folded_add(void *state, const struct event *event)
{
	struct folded *folded = state;
	const struct stack *stack = event->stack;
	bool is_sample = event->type->kind == KIND_SAMPLE, added;
	int64_t ns;

	if (!stack)
		return;
	folded->found_any = true;
	folded->line.size = 0;
	add_name(folded, is_sample ? event->type->name : event_kind_name(event->type->kind));
	add_name(folded, event->thread ? event->thread->process->comm : "");
	if (stack->truncated)
		add_name(folded, "[truncated]");
	for (uint32_t i = stack->frame_count; i-- > 0;) {
		folded->frame.size = 0;
		frame_describe(&folded->frame, &stack->frames[i]);
		add_name(folded, buffer_text(&folded->frame));
	}
	if (!is_sample &&
	    !(stack->frame_count && strcmp(stack->frames[0].function, event_name(event)) == 0))
		add_name(folded, event_name(event));

	/* A moment, such as a stack dump or a signal, counts as one. */
	ns = event_int(event, FIELD_PERIOD_NS, event->dur);
	*(uint64_t *)map_obtain(&folded->stacks, folded->line.data, folded->line.size,
				sizeof(uint64_t), &added) += ns > 0 ? ns : NS_PER_US;
	folded->held_bytes += added ? folded->line.size + ENTRY_OVERHEAD : 0;
	if (folded->held_bytes > MAX_HELD_BYTES)
		write_stacks(folded);
}

static void folded_finish(void *state, const struct trace_reader *reader)
{
	struct folded *folded = state;

	write_stacks(folded);
	if (!folded->found_any)
		log_warning(
			"the output is empty, because none of these events has a stack.\n%s",
			has_only_imports(reader)
				? "An imported file has none. 'export -t perfetto' shows how its operators nest."
				: "Record with --sample=cpu, or choose calls with --stacks.");
}

static void *folded_create(struct sink *sink)
{
	return xmemdup(&(struct folded){ .sink = sink }, sizeof(struct folded));
}

static void folded_destroy(void *state)
{
	struct folded *folded = state;

	map_clear(&folded->stacks);
	buffer_free(&folded->line);
	buffer_free(&folded->frame);
	free(folded);
}

const struct exporter folded_exporter = {
	.name = "folded",
	.create = folded_create,
	.add = folded_add,
	.finish = folded_finish,
	.destroy = folded_destroy,
};
