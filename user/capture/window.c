#include "capture/window.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define CUDA_SOURCES (SOURCE_BIT(SOURCE_CUDA_RUNTIME) | SOURCE_BIT(SOURCE_CUDA_DRIVER))
#define RANGE_SOURCES (SOURCE_BIT(SOURCE_NVTX) | SOURCE_BIT(SOURCE_TORCH))

enum window_trigger {
	TRIGGER_NONE,
	TRIGGER_PROFILER,
	TRIGGER_RANGE,
};

struct window_rule {
	int64_t delay;
	enum window_trigger trigger;
	bool closes;   /* when the trigger ends */
	int64_t times; /* that it may open */
};

/* One process's. */
struct window {
	const struct traced_process *process;
	bool open;
	int64_t ranges; /* of the trigger's name, open now */
	int64_t opened, closed_at;
	uint64_t filtered; /* since the last report */
	int64_t filtered_from, filtered_until;
};

struct windows {
	struct capture *capture;
	struct window_rule rule;
	struct map by_image;
	bool any_opened;
};

/* These two go no further than this module. */
static const struct event_type begin_type = { KIND_RANGE, "begin", "", "" };
static const struct event_type end_type = { KIND_RANGE, "end", "", "" };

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

static int parse_trigger(struct window_rule *rule, const struct capture_options *options,
			 struct error *err)
{
	const char *text = options->capture_range ? options->capture_range : "none";

	if (strcmp(text, "cudaProfilerApi") == 0)
		rule->trigger = TRIGGER_PROFILER;
	else if (strcmp(text, "nvtx") == 0)
		rule->trigger = TRIGGER_RANGE;
	else if (strcmp(text, "none") != 0)
		return error_set(err, EINVAL,
				 "--capture-range takes none, cudaProfilerApi or nvtx, not '%s'",
				 text);
	if (rule->trigger == TRIGGER_PROFILER && !(options->sources & CUDA_SOURCES))
		return error_set(err, EINVAL, "--capture-range=cudaProfilerApi needs cuda in -t");
	if (rule->trigger == TRIGGER_RANGE && !(options->sources & RANGE_SOURCES))
		return error_set(err, EINVAL, "--capture-range=nvtx needs nvtx in -t");
	if (rule->trigger == TRIGGER_RANGE && !options->nvtx_capture)
		return error_set(err, EINVAL, "--capture-range=nvtx needs --nvtx-capture=NAME");
	if (rule->trigger != TRIGGER_RANGE && options->nvtx_capture)
		return error_set(err, EINVAL, "--nvtx-capture needs --capture-range=nvtx");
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

void window_on_range(struct capture *capture, struct traced_thread *thread, const char *name,
		     bool begins, int64_t time)
{
	const char *wanted = capture_options(capture)->nvtx_capture, *rest;

	if (!wanted || !text_starts_with(wanted, name))
		return;
	/* With no tool injected every domain is NULL, so NAME@DOMAIN matches in any of them. */
	rest = wanted + strlen(name);
	if (!*rest || *rest == '@')
		capture_emit(
			capture, thread,
			&(struct event){ .type = begins ? &begin_type : &end_type, .ts = time });
}

static void trigger(struct windows *windows, struct window *window, bool opens, int64_t time)
{
	if (opens && !window->open && window->opened < windows->rule.times) {
		window->open = windows->any_opened = true;
		window->opened++;
	} else if (!opens && window->open && windows->rule.closes) {
		window->open = false;
		window->closed_at = time;
	}
}

static void watch_call(struct windows *windows, struct window *window, const struct event *call)
{
	bool starts = text_ends_with(call->type->name, "ProfilerStart");

	if (!(call->flags & EVENT_OPEN) &&
	    (starts || text_ends_with(call->type->name, "ProfilerStop")))
		trigger(windows, window, starts, event_end(call));
}

static bool admits(const struct window_rule *rule, struct window *window, const struct event *event)
{
	/* Events come in order of their end, so one that began before the close overlaps. */
	if (event_end(event) >= rule->delay && (rule->trigger == TRIGGER_NONE || window->open ||
						(window->opened && event->ts < window->closed_at)))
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
	const char *reason = windows->rule.trigger == TRIGGER_NONE ? "delay" : "capture range";
	struct event gap = event_over(schema_type(TYPE_FILTERED), window->filtered_from,
				      window->filtered_until);

	event_set(&gap, FIELD_COUNT, (int64_t)window->filtered);
	event_set_text(&gap, FIELD_REASON, reason);
	if (window->filtered)
		capture_emit(windows->capture, window->process->main_thread, &gap);
	window->filtered = 0;
}

static bool filter(void *state, struct traced_thread *thread, struct event *event)
{
	struct windows *windows = state;
	const struct window_rule *rule = &windows->rule;
	enum event_kind kind = event->type->kind;
	const struct traced_process *process;
	struct window *window;

	if ((!rule->delay && rule->trigger == TRIGGER_NONE) || kind == KIND_PROCESS ||
	    kind == KIND_GAP || kind == KIND_COVERAGE)
		return true;
	if (!event->thread)
		return event_end(event) >= rule->delay;
	process = thread->process;
	window = map_obtain_id(&windows->by_image, process->image, sizeof(*window), NULL);
	window->process = process;
	if (event->type == &begin_type || event->type == &end_type) {
		window->ranges += event->type == &begin_type ? 1 : -1;
		if (window->ranges == (event->type == &begin_type))
			trigger(windows, window, event->type == &begin_type, event->ts);
		return false;
	}
	if (kind == KIND_CALL && rule->trigger == TRIGGER_PROFILER)
		watch_call(windows, window, event);
	if (!admits(rule, window, event))
		return false;
	report_filtered(windows, window);
	return true;
}

static void checkpoint(void *state, int64_t now, bool last)
{
	struct windows *windows = state;
	struct window *window;

	map_for_each(window, &windows->by_image) {
		report_filtered(windows, window);
		if (window->process->ended)
			map_remove(&windows->by_image, window);
	}
	if (last && windows->rule.trigger != TRIGGER_NONE && !windows->any_opened)
		log_warning("no process entered the capture range, so the trace holds no calls.\n"
			    "Record without --capture-range to see what the job does.");
	else if (last && now < windows->rule.delay)
		log_warning("the capture ended before its --delay, so the trace holds no calls.");
}

static int validate(const struct capture_options *options, struct error *err)
{
	return parse_rule(&(struct window_rule){ 0 }, options, err);
}

static int start(void *state, struct capture *capture, struct error *err)
{
	struct windows *windows = state;

	windows->capture = capture;
	return parse_rule(&windows->rule, capture_options(capture), err);
}

static void free_windows(void *state)
{
	map_clear(&((struct windows *)state)->by_image);
}

const struct module capture_range_module = {
	.name = "capture range",
	.state_size = sizeof(struct windows),
	.validate = validate,
	.start = start,
	.free = free_windows,
	.event = filter,
	.checkpoint = checkpoint,
};
