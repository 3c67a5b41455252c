/* The steps and the passes of a foreign file. */
#include "base/text.h"
#include "import/structure.h"
#include "trace/event.h"

#define STEP_LABEL "ProfilerStep#"

struct edge {
	int64_t time;
	enum step_part part;
	bool begins;
};

struct trainer {
	VEC(struct edge) edges;
	struct timeline_span backward; /* under way, if its kind says so */
	uint16_t backward_thread;
};

/* What a name means, kept by its text because a file has millions of spans and few names. */
struct meaning {
	bool is_known, is_backward, is_step;
	uint8_t part;
};

/* Until 2021 the engine had no range of its own around each function that it ran. */
static bool is_backward_function(const char *name)
{
	const char *word = strstr(name, "Backward");

	return text_starts_with(name, "autograd::engine::evaluate_function") ||
	       strcmp(name, "torch::autograd::AccumulateGrad") == 0 ||
	       (word && !strchr(name, ':') &&
		!word[strlen("Backward") + strspn(word + strlen("Backward"), "0123456789")]);
}

static struct meaning meaning_of(const struct timeline *timeline, struct meaning *known,
				 uint32_t text)
{
	const char *name = timeline_text(timeline, text);

	if (!known[text].is_known)
		known[text] = (struct meaning){ true, is_backward_function(name),
						text_starts_with(name, STEP_LABEL),
						step_part_of_label(name) };
	return known[text];
}

static void add_part(struct trainer *trainer, const struct timeline_span *span, enum step_part part)
{
	*vec_add(&trainer->edges) = (struct edge){ span->start, part, true };
	*vec_add(&trainer->edges) = (struct edge){ MAX(span->end, span->start + 1), part, false };
}

static void end_backward(struct timeline *timeline, struct trainer *trainer)
{
	if (trainer->backward.kind != SPAN_BACKWARD)
		return;
	add_part(trainer, &trainer->backward, PART_BACKWARD);
	timeline_add(timeline, trainer->backward, NULL);
	trainer->backward = (struct timeline_span){ 0 };
}

/* The pass lasts from the engine's first function to its last before the caller goes on. */
static void take_operator(struct timeline *timeline, struct trainer *trainer,
			  struct timeline_span span, bool is_backward)
{
	uint16_t main = span_process(timeline, &span)->main_thread;

	if (is_backward && trainer->backward.kind != SPAN_BACKWARD)
		trainer->backward =
			(struct timeline_span){ span.start, .thread = main, .kind = SPAN_BACKWARD };
	if (is_backward) {
		trainer->backward.start = MIN(trainer->backward.start, span.start);
		trainer->backward.end = span.end;
		trainer->backward_thread = span.thread;
	} else if (span.thread == main && trainer->backward_thread != main &&
		   span.start > trainer->backward.end) {
		end_backward(timeline, trainer);
	}
}

static void take_label(struct timeline *timeline, struct trainer *trainer, size_t index,
		       struct meaning meaning)
{
	struct timeline_span *span = &timeline->spans.items[index];
	int64_t number;

	if (meaning.is_step &&
	    parse_integer(timeline_text(timeline, span->name) + strlen(STEP_LABEL), 0, INT32_MAX,
			  &number)) {
		span->kind = SPAN_STEP;
		span->detail = (uint32_t)number;
		span_process(timeline, span)->has_steps = true;
	} else if (meaning.part != PART_OTHER) {
		span->kind = SPAN_LABEL;
		add_part(trainer, span, meaning.part);
	} else {
		return;
	}
	if (span->kind == SPAN_STEP || span->start >= trainer->backward.end)
		end_backward(timeline, trainer);
}

static int compare_edges(const void *left, const void *right)
{
	const struct edge *a = left, *b = right;

	return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->begins, b->begins);
}

/* The profiler may have begun in the middle of the first step that is found. */
static void follow_parts(struct timeline *timeline, struct timeline_process *process,
			 struct trainer *trainer)
{
	bool is_marked = process->has_steps;
	struct steps steps = { 0 };

	vec_sort(&trainer->edges, compare_edges);
	vec_for_each(edge, &trainer->edges) {
		struct timeline_span found = { 0, edge->time, .thread = process->main_thread };

		if (edge->begins && steps_begin(&steps, edge->part, edge->time)) {
			found.start = steps.forward_start;
			found.kind = SPAN_FORWARD;
			timeline_add(timeline, found, NULL);
		} else if (!edge->begins && steps_end(&steps, edge->part, edge->time)) {
			found.start = steps.start;
			found.kind = SPAN_STEP;
			found.detail = (uint32_t)steps.number;
			found.flags = steps.number ? 0 : EVENT_START_UNKNOWN;
			process->has_steps |= !is_marked && timeline_add(timeline, found, NULL);
			steps_advance(&steps, edge->time);
		}
	}
}

void find_steps(struct timeline *timeline)
{
	struct trainer *trainers = xcalloc(timeline->processes.count, sizeof(*trainers));
	struct meaning *known = xcalloc(timeline->texts.count + 1, sizeof(*known));
	size_t count = timeline->spans.count;

	for (size_t i = 0; i < count; i++) {
		struct timeline_span span = timeline->spans.items[i];
		struct trainer *trainer = &trainers[span_process(timeline, &span)->index];

		if (span.kind == SPAN_OPERATOR)
			take_operator(timeline, trainer, span,
				      meaning_of(timeline, known, span.name).is_backward);
		else if (span.kind == SPAN_LABEL || span.kind == SPAN_NVTX)
			take_label(timeline, trainer, i, meaning_of(timeline, known, span.name));
	}
	vec_for_each(process, &timeline->processes) {
		struct trainer *trainer = &trainers[(*process)->index];

		end_backward(timeline, trainer);
		follow_parts(timeline, *process, trainer);
		vec_free(&trainer->edges);
	}
	timeline_merge(timeline, count);
	free(trainers);
	free(known);
}
