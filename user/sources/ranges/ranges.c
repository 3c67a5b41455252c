/* Pairs the edges of ranges, finds steps among them, and applies the capture range. */
#include "sources/ranges/ranges.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/text.h"
#include "ranges.skel.h"
#include "sources/ranges/events.h"
#include "sources/ranges/sites.h"

struct process_ranges {
	struct traced_process *process;
	struct map open;   /* struct range by struct range_key, oldest first */
	struct map groups; /* for a family's `join` */
	struct steps steps;
	int64_t latest;	  /* record */
	int64_t triggers; /* the open ranges that --nvtx-capture names */
	bool joined_late; /* the current step */
};

struct ranges {
	struct capture *capture;
	const char *step_range;
	struct ranges_bpf *bpf;
	struct range_sites sites;
	struct map processes; /* by the index of the process */
};

static struct process_ranges *ranges_of(struct ranges *ranges, struct traced_process *process)
{
	struct process_ranges *own =
		map_obtain_id(&ranges->processes, process->process.index, sizeof(*own), NULL);

	own->process = process;
	return own;
}

static void emit(struct ranges *ranges, struct traced_thread *thread, struct event event,
		 uint32_t flags)
{
	event.flags = flags;
	capture_emit(ranges->capture, thread, &event);
}

static bool is_step_range(const struct ranges *ranges, const struct range *range)
{
	const char *wanted = ranges->step_range ? ranges->step_range : range->family->step_label;

	return wanted && range->label && range->family->step_type &&
	       strcmp(range->label, wanted) == 0;
}

static void emit_found_step(struct ranges *ranges, const struct process_ranges *own,
			    struct traced_thread *thread, int64_t end, uint32_t flags)
{
	if (own->joined_late)
		flags |= EVENT_START_UNKNOWN;
	emit(ranges, thread, step_event(TYPE_TORCH_STEP, own->steps.number, own->steps.start, end),
	     flags);
}

/* Emits a range, and the step that it is or that it ends. */
static void emit_range(struct ranges *ranges, struct process_ranges *own, const struct range *range,
		       int64_t end, uint32_t flags)
{
	const struct range_family *family = range->family;
	struct event event = range_event(range, end);

	event.flags = flags;
	if (event.dur >= family->shortest && !family->step_label)
		capture_emit_probed(ranges->capture, range->thread, &event, family->source,
				    family->is_point ? 1 : 2);
	if (is_step_range(ranges, range)) {
		emit(ranges, range->thread,
		     step_event(family->step_type, own->steps.number, range->start, end), flags);
		own->steps.number += !(flags & EVENT_OPEN);
	}
}

/* A process is in the capture range while any range of that name is open. */
static void note_edge(struct ranges *ranges, struct process_ranges *own, const struct range *range,
		      bool begins, int64_t time)
{
	const char *wanted = capture_options(ranges->capture)->nvtx_capture, *rest;

	if (!wanted || !range->label || !text_starts_with(wanted, range->label))
		return;
	/* With no tool injected every domain is NULL, so NAME@DOMAIN matches in any of them. */
	rest = wanted + strlen(range->label);
	if (*rest && *rest != '@')
		return;
	own->triggers += begins ? 1 : -1;
	if (own->triggers == begins)
		capture_range_edge(ranges->capture, own->process, range->family->source, begins,
				   time);
}

static void forget_range(struct ranges *ranges, struct process_ranges *own, struct range *range,
			 int64_t time)
{
	note_edge(ranges, own, range, false, time);
	free(range->label);
	map_remove(&own->open, range);
}

static void begin_range(struct ranges *ranges, struct process_ranges *own,
			const struct range_key *key, struct range begun)
{
	struct range *range = map_find(&own->open, key, sizeof(*key));

	/* Its end was lost, which BPF has counted, or a coroutine took its place on the stack. */
	if (range) {
		steps_abandon(&own->steps, range->part);
		forget_range(ranges, own, range, begun.start);
	}
	begun.part = begun.family->types_by_part && begun.label ? step_part_of_label(begun.label)
								: begun.family->part;
	note_edge(ranges, own, &begun, true, begun.start);
	if (steps_begin(&own->steps, begun.part, begun.start))
		emit(ranges, begun.thread,
		     inferred_forward_event(own->steps.forward_start, begun.start), 0);
	*(struct range *)map_obtain(&own->open, key, sizeof(*key), sizeof(begun), NULL) = begun;
}

static void end_range(struct ranges *ranges, struct process_ranges *own, struct range *range,
		      const struct range_record *record, int64_t time)
{
	struct range_key outer_key = record->key;
	struct range *outer;

	/* Any thread may end any of these, and none has an id, so which one ended is a guess. */
	outer_key.key--;
	if (range->family->stacked && range->family->process_wide &&
	    (outer = map_find(&own->open, &outer_key, sizeof(outer_key))))
		range->end_guessed = outer->end_guessed = true;
	range->failed = record->failed;
	emit_range(ranges, own, range, time, 0);
	if (steps_end(&own->steps, range->part, time) && !ranges->step_range) {
		emit_found_step(ranges, own, range->thread, time, 0);
		steps_advance(&own->steps, time);
		own->joined_late = false;
	}
	forget_range(ranges, own, range, time);
}

static void take_record(void *state, struct traced_thread *thread, const struct record *head,
			size_t size)
{
	const struct range_record *record = (const struct range_record *)head;
	struct ranges *ranges = state;
	struct process_ranges *own = ranges_of(ranges, thread->process);
	int64_t time = capture_time(ranges->capture, head->time);
	struct range *open,
		new = { .family = ranges->sites.families.items[record->key.family].family,
			.thread = thread,
			.start = time,
			.values = { record->values[0], record->values[1] } };

	own->latest = time;
	if (record->role == RANGE_BEGIN || record->role == RANGE_POINT)
		new.label = new.family->unlabelled ? NULL : range_label(record, thread->process);
	if (record->role == RANGE_BEGIN) {
		begin_range(ranges, own, &record->key, new);
	} else if (record->role == RANGE_POINT) {
		emit_range(ranges, own, &new, time, 0);
		free(new.label);
	} else if ((open = map_find(&own->open, &record->key, sizeof(record->key)))) {
		if (record->role == RANGE_END)
			end_range(ranges, own, open, record, time);
		else
			open->family->join(ranges->capture, &own->groups, open, record);
	}
}

static int open_ranges_fd(const struct ranges *ranges)
{
	return bpf_map__fd(ranges->bpf->maps.open_ranges);
}

/* Ends what `thread` has open of some sources, or with NULL what the whole process has. */
static void cut_ranges(struct ranges *ranges, struct process_ranges *own,
		       const struct traced_thread *thread, uint32_t sources, int64_t time)
{
	struct range *range;

	map_for_each(range, &own->open) {
		struct range_key key = *(const struct range_key *)map_key(range);

		if ((thread && range->thread != thread) ||
		    !(sources & SOURCE_BIT(range->family->source)))
			continue;
		if (thread && !key.tid) {
			range->thread = own->process->main_thread; /* any thread may yet end it */
			continue;
		}
		if (bpf_map_delete_elem(open_ranges_fd(ranges), &key) == 0)
			emit_range(ranges, own, range, time, EVENT_END_UNKNOWN);
		key.key = RANGE_DEPTH_KEY;
		bpf_map_delete_elem(open_ranges_fd(ranges), &key);
		steps_abandon(&own->steps, range->part);
		forget_range(ranges, own, range, time);
	}
}

static void on_thread_end(void *state, struct traced_thread *thread, int64_t time)
{
	struct ranges *ranges = state;
	struct process_ranges *own =
		map_find_id(&ranges->processes, thread->process->process.index);

	if (own)
		cut_ranges(ranges, own, thread, UINT32_MAX, time);
}

static void on_pause(void *state, struct traced_process *process, enum source_id source,
		     int64_t time)
{
	struct process_ranges *own = ranges_of(state, process);

	cut_ranges(state, own, NULL, SOURCE_BIT(source), time);
	if (source != SOURCE_TORCH)
		return;
	own->steps = (struct steps){ .number = own->steps.number };
	own->joined_late = true;
}

static void free_process(struct ranges *ranges, struct process_ranges *own)
{
	struct range *range;

	map_for_each(range, &own->open)
		free(range->label);
	map_clear(&own->open);
	map_clear(&own->groups);
	map_remove(&ranges->processes, own);
}

static void on_process_end(void *state, struct traced_process *process, int64_t time)
{
	struct ranges *ranges = state;
	struct process_ranges *own = map_find_id(&ranges->processes, process->process.index);

	if (!own)
		return;
	cut_ranges(ranges, own, NULL, UINT32_MAX, time);
	free_process(ranges, own);
}

static void list_open(struct ranges *ranges, struct process_ranges *own, int64_t now)
{
	struct range *range;

	map_for_each(range, &own->open) {
		uint64_t start;

		/* If BPF has seen its end, the record is either on its way or lost. */
		if (bpf_map_lookup_elem(open_ranges_fd(ranges), map_key(range), &start) == 0) {
			emit_range(ranges, own, range, now, EVENT_OPEN);
		} else if (!range->missed_at) {
			range->missed_at = capture_now(ranges->capture);
		} else if (own->latest > range->missed_at) {
			steps_abandon(&own->steps, range->part);
			forget_range(ranges, own, range, now);
		}
	}
	if (own->steps.computing && !ranges->step_range)
		emit_found_step(ranges, own, own->process->main_thread, now, EVENT_OPEN);
}

static void checkpoint(void *state, int64_t now, bool last)
{
	struct ranges *ranges = state;
	struct process_ranges *own;

	map_for_each(own, &ranges->processes)
		list_open(ranges, own, now);
}

static void on_process_start(void *state, struct traced_process *process,
			     struct traced_process *parent)
{
	if (process->attached)
		ranges_of(state, process)->joined_late = true;
}

static int validate(const struct capture_options *options, struct error *err)
{
	bool by_range = options->capture_range && strcmp(options->capture_range, "nvtx") == 0;

	if (by_range && !options->nvtx_capture)
		return error_set(err, EINVAL, "--capture-range=nvtx needs --nvtx-capture=NAME");
	if (!by_range && options->nvtx_capture)
		return error_set(err, EINVAL, "--nvtx-capture needs --capture-range=nvtx");
	if (options->step_range &&
	    !(options->sources & (SOURCE_BIT(SOURCE_NVTX) | SOURCE_BIT(SOURCE_TORCH))))
		return error_set(err, EINVAL, "--step-range needs nvtx or torch in -t");
	return 0;
}

static int load(void *state, struct capture *capture, struct error *err)
{
	const struct capture_options *options = capture_options(capture);
	struct ranges *ranges = state;
	struct ranges_bpf *bpf;
	int result;

	ranges->capture = capture;
	ranges->step_range = options->step_range;
	bpf = ranges->bpf = ranges_bpf__open();
	if (!bpf)
		return error_set_errno(err, errno, "cannot open the BPF programs of ranges");
	kernel_prepare_uprobes(
		capture_kernel(capture),
		(struct uprobe_program){ bpf->progs.edge_multi, bpf->progs.edge_single });
	result = kernel_load(capture_kernel(capture), bpf->obj, err);
	if (result < 0)
		return result;
	ranges->sites = (struct range_sites){ bpf_map__fd(bpf->maps.range_specs),
					      bpf->progs.edge_multi, bpf->progs.edge_single };
	for (enum source_id source = 0; source < SOURCE_COUNT; source++) {
		if (capture_wants(capture, source) && options->registry[source]->ranges)
			range_sites_want(&ranges->sites, options->registry[source]->ranges);
	}
	return 0;
}

static void free_ranges(void *state)
{
	struct ranges *ranges = state;
	struct process_ranges *own;

	map_for_each(own, &ranges->processes)
		free_process(ranges, own);
	range_sites_free(&ranges->sites);
	ranges_bpf__destroy(ranges->bpf);
}

static void take_symbol(void *state, struct binary *binary, const struct symbol *symbol)
{
	range_sites_symbol(&((struct ranges *)state)->sites, symbol);
}

static void find_sites(void *state, struct binary *binary, struct site_list *sites)
{
	range_sites_add(&((struct ranges *)state)->sites, binary, sites);
}

const struct module range_module = {
	.name = "ranges",
	.state_size = sizeof(struct ranges),
	.validate = validate,
	.load = load,
	.free = free_ranges,
	.symbol = take_symbol,
	.find_sites = find_sites,
	.first_record = RECORD_RANGE,
	.last_record = RECORD_RANGE,
	.record = take_record,
	.process_started = on_process_start,
	.paused = on_pause,
	.thread_ended = on_thread_end,
	.process_ended = on_process_end,
	.checkpoint = checkpoint,
};
