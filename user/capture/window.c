#include "capture/window.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "capture/source.h"

struct window_rule {
	int64_t delay;
	uint32_t triggers; /* the sources that open it; none if it is always open */
	bool closes;	   /* when the trigger ends */
	int64_t times;	   /* that it may open */
};

/* One process's. */
struct window {
	const struct traced_process *process;
	bool open;
	int64_t opened, closed_at;
	uint64_t filtered; /* since the last report */
	int64_t filtered_from, filtered_until;
};

struct windows {
	const struct capture_sink *sink;
	struct window_rule rule;
	struct map by_image;
	bool any_opened;
};

/* nsys ends the job at a shutdown. Sidelight never does, so the two spellings mean the same. */
static int parse_end(struct window_rule *rule, const char *text, struct error *err)
{
	const char *count = strchr(text, ':');

	rule->closes = strcmp(text, "none") != 0;
	rule->times = strcmp(text, "repeat") == 0 ? INT64_MAX : 1;
	if (!rule->closes || rule->times > 1 || strcmp(text, "stop") == 0 ||
	    strcmp(text, "stop-shutdown") == 0)
		return 0;
	if ((text_starts_with(text, "repeat:") || text_starts_with(text, "repeat-shutdown:")) &&
	    parse_integer(count + 1, 1, INT64_MAX, &rule->times))
		return 0;
	return error_set(
		err, EINVAL,
		"--capture-range-end takes none, stop, stop-shutdown, repeat, repeat:N or repeat-shutdown:N, not '%s'",
		text);
}

static int refuse_trigger(const struct capture_options *options, struct error *err)
{
	struct buffer choices = { 0 };
	const char *last = "none";

	for (enum source_id source = 0; source < SOURCE_COUNT; source++) {
		const char *choice = options->registry[source]->capture_range;

		if (!choice || strcmp(choice, last) == 0)
			continue;
		buffer_printf(&choices, "%s%s", choices.size ? ", " : "", last);
		last = choice;
	}
	error_set(err, EINVAL, "--capture-range takes %s or %s, not '%s'", buffer_text(&choices),
		  last, options->capture_range);
	buffer_free(&choices);
	return -EINVAL;
}

static int parse_trigger(struct window_rule *rule, const struct capture_options *options,
			 struct error *err)
{
	const char *text = options->capture_range;
	const struct source *first = NULL;

	if (!text || strcmp(text, "none") == 0)
		return 0;
	for (enum source_id id = 0; id < SOURCE_COUNT; id++) {
		const struct source *source = options->registry[id];

		if (!source->capture_range || strcmp(source->capture_range, text) != 0)
			continue;
		first = first ? first : source;
		rule->triggers |= options->sources & SOURCE_BIT(id);
	}
	if (!first)
		return refuse_trigger(options, err);
	if (!rule->triggers)
		return error_set(err, EINVAL, "--capture-range=%s needs %s in -t", text,
				 first->alias ? first->alias : first->name);
	return 0;
}

static int parse_rule(struct window_rule *rule, const struct capture_options *options,
		      struct error *err)
{
	int result = parse_trigger(rule, options, err);

	rule->delay = options->delay;
	if (result < 0)
		return result;
	return parse_end(rule, options->capture_range_end ? options->capture_range_end : "stop",
			 err);
}

int windows_validate(const struct capture_options *options, struct error *err)
{
	return parse_rule(&(struct window_rule){ 0 }, options, err);
}

struct windows *windows_new(const struct capture_options *options, const struct capture_sink *sink)
{
	struct windows *windows = xcalloc(1, sizeof(*windows));

	windows->sink = sink;
	parse_rule(&windows->rule, options, NULL);
	return windows;
}

static struct window *window_of(struct windows *windows, const struct traced_process *process)
{
	struct window *window =
		map_obtain_id(&windows->by_image, process->image, sizeof(*window), NULL);

	window->process = process;
	return window;
}

void windows_trigger(struct windows *windows, const struct traced_process *process,
		     enum source_id source, bool opens, int64_t time)
{
	struct window *window;

	if (!(windows->rule.triggers & SOURCE_BIT(source)))
		return;
	window = window_of(windows, process);
	if (opens && !window->open && window->opened < windows->rule.times) {
		window->open = windows->any_opened = true;
		window->opened++;
	} else if (!opens && window->open && windows->rule.closes) {
		window->open = false;
		window->closed_at = time;
	}
}

static bool admits(const struct window_rule *rule, struct window *window, const struct event *event)
{
	/* Events come in order of their end, so one that began before the close overlaps. */
	if (event_end(event) >= rule->delay &&
	    (!rule->triggers || window->open || (window->opened && event->ts < window->closed_at)))
		return true;
	if (event->flags & EVENT_OPEN)
		return false;
	if (!window->filtered++)
		window->filtered_from = MAX(event->ts, window->filtered_until);
	window->filtered_until = MAX(event_end(event), window->filtered_from);
	return false;
}

static void report_filtered(struct windows *windows, struct window *window)
{
	const char *reason = !windows->rule.triggers ? "delay" : "capture range";
	struct event gap;

	if (!window->filtered)
		return;
	gap = event_of(schema_type(TYPE_FILTERED));
	gap.thread = &window->process->main_thread->thread;
	gap.ts = window->filtered_from;
	gap.dur = window->filtered_until - window->filtered_from;
	event_set_number(&gap, FIELD_COUNT, (int64_t)window->filtered);
	event_set_text(&gap, FIELD_REASON, reason);
	windows->sink->event(windows->sink->context, &gap);
	window->filtered = 0;
}

bool windows_admit(struct windows *windows, const struct traced_process *process,
		   const struct event *event)
{
	const struct window_rule *rule = &windows->rule;
	enum event_kind kind = event->type->kind;
	struct window *window;

	if ((!rule->delay && !rule->triggers) || kind == KIND_PROCESS || kind == KIND_GAP ||
	    kind == KIND_COVERAGE)
		return true;
	if (!process)
		return event_end(event) >= rule->delay;
	window = window_of(windows, process);
	if (!admits(rule, window, event))
		return false;
	report_filtered(windows, window);
	return true;
}

void windows_checkpoint(struct windows *windows, int64_t now, bool last)
{
	struct window *window;

	map_for_each(window, &windows->by_image) {
		report_filtered(windows, window);
		if (window->process->ended)
			map_remove(&windows->by_image, window);
	}
	if (last && windows->rule.triggers && !windows->any_opened)
		log_warning("no process entered the capture range, so the trace holds no calls.\n"
			    "Record without --capture-range to see what the job does.");
	else if (last && now < windows->rule.delay)
		log_warning("the capture ended before its --delay, so the trace holds no calls.");
}

void windows_free(struct windows *windows)
{
	map_clear(&windows->by_image);
	free(windows);
}
