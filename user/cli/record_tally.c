#include "cli/record_tally.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "capture/module.h"
#include "cli/command.h"

#define PROBLEMS_SHOWN 6
#define FILES_SHOWN 2
#define HIGH_COST 0.05

/* Files with the same lack share a line. */
static void note_problem(struct tally *tally, const char *line, const char *path)
{
	struct map *files = map_count(&tally->problems) <= PROBLEMS_SHOWN
				    ? map_obtain_text(&tally->problems, line, sizeof(*files), NULL)
				    : NULL;

	if (files && path && map_count(files) <= FILES_SHOWN)
		map_intern(files, path_basename(path));
}

static void note_coverage(struct tally *tally, const struct event *event)
{
	const char *state = event_text(event, FIELD_STATE, ""),
		   *source = event_text(event, FIELD_SOURCE, "");
	char *line;

	if (strcmp(state, STATE_ABSENT) == 0 && !event->thread)
		map_intern(&tally->absent, source);
	if (strcmp(state, STATE_ABSENT) == 0 || strcmp(state, STATE_LIVE) == 0 ||
	    strcmp(state, STATE_LEFT_OUT) == 0 || strcmp(state, STATE_BRIEF) == 0)
		return;
	tally->unseen |= event->thread != NULL;
	line = xasprintf("%s, %s: %s", source, state, event_text(event, FIELD_DETAIL, ""));
	note_problem(tally, line, event_text(event, FIELD_PATH, NULL));
	free(line);
}

static void count_loss(struct tally *tally, const struct event *gap)
{
	uint64_t count = (uint64_t)event_int(gap, FIELD_COUNT, 0);

	tally->lost += count;
	if (event_says(gap, FIELD_REASON, REASON_SKIPPED))
		tally->skipped += count;
}

static void note_gap(struct tally *tally, const struct event *event)
{
	tally->unprobed++;
	tally->unseen = true;
	tally->longest_gap = MAX(tally->longest_gap, event->dur);
	if (event_says(event, FIELD_REASON, REASON_STALLED))
		note_problem(tally, "a file did not answer, as on a stuck mount",
			     event_text(event, FIELD_PATH, NULL));
}

void tally_event(struct tally *tally, const struct event *event)
{
	enum event_kind kind = event->type->kind;

	if (event->flags & EVENT_OPEN) {
		tally->open_calls += kind == KIND_CALL;
		tally->open_events += kind != KIND_COVERAGE;
		return;
	}
	if (kind == KIND_COVERAGE) {
		note_coverage(tally, event);
		return;
	}
	tally->counted++;
	tally->ranges += kind == KIND_RANGE;
	if (kind == KIND_CALL && event->thread) {
		tally->calls++;
	} else if (event->type->id == TYPE_LOST) {
		count_loss(tally, event);
	} else if (event->type->id == TYPE_FILTERED) {
		tally->filtered += (uint64_t)event_int(event, FIELD_COUNT, 0);
	} else if (event->type->id == TYPE_UNPROBED) {
		note_gap(tally, event);
	}
}

void tally_flush(struct tally *tally, int64_t now, uint64_t bytes, bool last)
{
	tally->events = tally->counted + tally->open_events;
	tally->bytes = bytes;
	tally->end = now;
	if (!last)
		tally->open_calls = tally->open_events = 0;
}

void tally_free(struct tally *tally)
{
	struct map *files;

	map_for_each(files, &tally->problems)
		map_clear(files);
	map_clear(&tally->problems);
	map_clear(&tally->absent);
}

static void warn_of_cost(const struct capture_cost *cost, bool is_light)
{
	log_warning(
		"the cost of tracing was high: it added about %.0f%% to the CPU time of process %d, at %s calls a second and %s a call.\n"
		"Durations include it.%s",
		cost->added * 100, cost->pid, format_count((uint64_t)cost->calls_a_second).text,
		format_duration(cost->call_ns).text,
		is_light ? "" : " --light keeps what a diagnosis needs, for far less.");
}

static void describe_problems(const struct tally *tally, struct buffer *text)
{
	const struct map *files;
	size_t shown = 0;

	map_for_each(files, &tally->problems) {
		size_t named = 0;
		const void *file;

		if (shown++ == PROBLEMS_SHOWN) {
			buffer_add_text(text,
					"\n'sidelight info' lists more that was not covered.");
			break;
		}
		buffer_printf(text, "\nNot covered: %s", (const char *)map_key(files));
		map_for_each(file, files) {
			buffer_printf(text, "%s%s", named ? ", " : " (",
				      named < FILES_SHOWN ? (const char *)map_key(file) : "...");
			named++;
		}
		buffer_add_text(text, named ? ")." : ".");
	}
}

static void describe_coverage(const struct tally *tally, struct buffer *text)
{
	size_t shown = 0;
	const void *entry;

	if (tally->skipped)
		buffer_printf(
			text,
			"\nUp to %s events were lost because the kernel skipped the tracer on a CPU with many "
			"busy threads: give the job more CPUs, or fewer threads.",
			format_count(tally->skipped).text);
	if (tally->lost > tally->skipped)
		buffer_add_text(
			text,
			"\nEvents were lost because the buffers filled: raise --buffer-size, or trace fewer sources.");
	if (tally->filtered)
		buffer_printf(
			text,
			"\nLeft out, before the delay or outside the capture range: %s events.",
			format_count(tally->filtered).text);
	if (tally->open_calls)
		buffer_printf(text, "\nStill open at the end: %s call%s.",
			      format_count(tally->open_calls).text,
			      tally->open_calls == 1 ? "" : "s");
	if (tally->unprobed)
		buffer_printf(text,
			      "\nNot covered: %s gap%s before probes were live, the longest %s.",
			      format_count(tally->unprobed).text, tally->unprobed == 1 ? "" : "s",
			      format_duration(tally->longest_gap).text);
	describe_problems(tally, text);
	map_for_each(entry, &tally->absent)
		buffer_printf(text, "%s%s", shown++ ? ", " : "\nAbsent, with nothing to trace: ",
			      (const char *)map_key(entry));
	if (shown)
		buffer_add_text(text, ".");
}

void tally_print(const struct tally *tally, struct capture *capture, const char *path)
{
	bool plain = !path[strspn(
		path, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+-")];
	const char *quote = plain ? "" : strchr(path, '\'') ? "\"" : "'";
	struct capture_cost cost = { 0 };
	bool is_priced = capture_estimate_cost(capture, &cost);
	struct buffer text = { 0 };

	buffer_printf(&text, "wrote %s: %s events, %s lost, %s in %s.", path,
		      format_count(tally->events).text, format_count(tally->lost).text,
		      format_bytes(tally->bytes).text, format_duration(tally->end).text);
	if (capture_options(capture)->no_bpf)
		buffer_add_text(
			&text,
			"\nWithout BPF, this is only samples of /proc and /sys: no calls, ranges, signals or stacks.");
	else
		describe_coverage(tally, &text);
	if (!capture_options(capture)->no_bpf && !tally->calls && !tally->open_calls &&
	    !tally->ranges && !tally->filtered)
		buffer_printf(
			&text, "\nNo library call was seen%s",
			tally->unseen
				? ", but some may have been made where nothing was covered."
				: ": no traced process made one of the chosen sources in this time.");
	if (is_priced && cost.added < HIGH_COST)
		buffer_printf(&text, "\nTracing added about %.1f%% to the CPU time of process %d.",
			      cost.added * 100, cost.pid);
	buffer_printf(&text, "\nNext: sidelight %s %s%s%s",
		      tally->calls || tally->ranges || capture_options(capture)->no_bpf ? "stats"
											: "info",
		      quote, path, quote);
	log_note("%s", buffer_text(&text));
	buffer_free(&text);
	if (cost.added >= HIGH_COST)
		warn_of_cost(&cost, capture_options(capture)->detail == DETAIL_LIGHT);
}
