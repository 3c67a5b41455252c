#include "analysis/diff/diff.h"
#include "analysis/imports.h"
#include "base/text.h"
#include "job/launches.h"
#include "trace/transfers.h"

#define FACT_LIMIT 256
#define FACT_VALUE_LIMIT 16
#define FACT_BYTES 256

/* With fewer steps than this, the first is worth more than its warm-up costs. */
#define STEPS_TO_SPARE_ONE 3

struct stepper {
	int32_t pid, tid;
	span_set steps; /* in order; each from its start to its end, which may be the next one's
			   start */
	bool from_first_step;
};

/* Of several spellings of the value with one `identity`, the last that is `preferred` is kept. */
static void add_fact(struct run_summary *run, const char *name, const char *identity,
		     const char *value, bool preferred)
{
	struct map *values;
	char *shown;

	if (map_count(&run->facts) >= FACT_LIMIT)
		return;
	values = map_obtain_text(&run->facts, name, sizeof(*values), NULL);
	if (map_count(values) >= FACT_VALUE_LIMIT)
		return;
	shown = map_obtain_text(values, identity, FACT_BYTES, NULL);
	if (preferred || !*shown)
		text_copy(shown, FACT_BYTES, value);
}

/*
 * Versions get into file names, so a library is known by the letters that its name begins with.
 * It is listed once for each source in it, and only its own source knows its version.
 */
static void add_library(struct run_summary *run, const struct event *event)
{
	const char *file = path_basename(event_label(event, FIELD_PATH));
	const char *version = event_label(event, FIELD_VERSION),
		   *build = event_label(event, FIELD_BUILD_ID);
	char *name = xasprintf("%.*s", (int)strcspn(file, ".-0123456789"), file);
	char *value = xasprintf("%s%s%.12s%s", *version ? version : file, *build ? " (build " : "",
				build, *build ? ")" : "");

	add_fact(run, *name ? name : file, *build ? build : value, value, *version);
	free(name);
	free(value);
}

static void add_step(struct run_summary *run, const struct job_process *process,
		     const struct event *event, int64_t number)
{
	struct stepper *stepper =
		map_obtain_id(&run->steppers, process->index, sizeof(*stepper), NULL);

	stepper->pid = process->pid;
	stepper->tid = event->thread->tid;
	stepper->from_first_step |= number == 0 && !stepper->steps.count;
	*vec_add(&stepper->steps) = (struct span){ event->ts, event_end(event) };
	run->step_count++;
}

static void note_gpu(struct run_summary *run, const struct event *work)
{
	const char *model = event_text(work, FIELD_MODEL, NULL);

	run->has_gpu_work = true;
	if (model)
		add_fact(run, "gpu", model, model, false);
}

void run_survey(struct run_summary *run, const struct model *model, const struct event *event,
		bool chosen)
{
	int64_t step = event_step(event);

	if (event->type->id == TYPE_LIBRARY)
		add_library(run, event);
	if (event_is(event, CLASS_ON_GPU))
		note_gpu(run, event);
	if (step >= 0 && chosen && run->step_count < RUN_STEP_LIMIT && step_is_whole(event))
		add_step(run, model_process(model, event->thread->process), event, step);
}

static void add_capture_facts(struct run_summary *run, const struct trace_reader *reader)
{
	static const char *const keys[] = {
		"nvidia_driver",	"kernel",	 "arch", "cpus", ATTRIBUTE_SOURCES,
		"syscall_threshold_ns", ATTRIBUTE_FORMAT
	};

	for (size_t i = 0; i < trace_reader_capture_count(reader); i++) {
		const struct capture_status *capture = trace_reader_capture(reader, i);
		const struct capture_info *info = capture->info;

		for (size_t k = 0; k < ARRAY_SIZE(keys); k++) {
			const char *value =
				attribute_find(info->attributes, info->attribute_count, keys[k]);

			/* An import's sources are what its file happens to hold, and no setting. */
			if (strcmp(keys[k], ATTRIBUTE_SOURCES) == 0 && capture_is_imported(info))
				continue;
			if (value)
				add_fact(run, keys[k], value, value, true);
		}
		run->start = i ? MIN(run->start, capture->start) : capture->start;
		run->end = i ? MAX(run->end, capture->end) : capture->end;
	}
}

static void trim_steps(struct run_summary *run, struct stepper *stepper, struct span within,
		       bool keep_warm_up)
{
	bool warm_up = stepper->from_first_step && !keep_warm_up &&
		       stepper->steps.count >= STEPS_TO_SPARE_ONE;
	int64_t previous_end = within.first;
	size_t kept = 0;

	for (size_t i = warm_up; i < stepper->steps.count; i++) {
		struct span step = stepper->steps.items[i];

		if (step.first < previous_end || step.last > within.last)
			continue;
		stepper->steps.items[kept++] = step;
		previous_end = step.last;
	}
	stepper->steps.count = kept;
	run->dropped_warm_up |= warm_up;
}

/* A data loader's workers run no steps, but their work belongs to their rank's. */
static void follow_steppers(struct run_summary *run, const struct model *model)
{
	for (size_t i = 0; i < trace_reader_process_count(model->reader); i++) {
		const struct job_process *process =
			model_process(model, trace_reader_process(model->reader, i));
		struct stepper *stepper = map_find_id(&run->steppers, process->index);

		if (!stepper && process->leader)
			stepper = map_find_id(&run->steppers, process->leader->index);
		*vec_add(&run->followed) = stepper;
	}
}

static size_t batch_of(const struct run_summary *run, const struct stepper *stepper, size_t step)
{
	return step * run->batches / stepper->steps.count;
}

static struct measure *measure_of(struct run_summary *run, enum measure_kind kind, const char *name)
{
	struct measure *measure = group_named(&run->measures[kind], name, sizeof(*measure));

	measure->kind = kind;
	return measure;
}

static void measure_steps(struct run_summary *run, const struct stepper *stepper)
{
	struct measure *measure = measure_of(run, MEASURE_STEP, "step");

	for (size_t i = 0; i < stepper->steps.count; i++) {
		const struct span *step = &stepper->steps.items[i];
		size_t batch = batch_of(run, stepper, i);

		run->weight[batch]++;
		measure->time[batch] += (double)(step->last - step->first);
	}
}

void run_plan(struct run_summary *run, const struct model *model, struct span within,
	      bool keep_warm_up)
{
	struct stepper *stepper;

	add_capture_facts(run, model->reader);
	run->start = MAX(run->start, within.first);
	run->end = MAX(MIN(run->end, within.last), run->start);
	map_for_each(stepper, &run->steppers) {
		trim_steps(run, stepper, within, keep_warm_up);
		run->steps = MAX(run->steps, stepper->steps.count);
		run->ranks += stepper->steps.count > 0;
	}
	run->batches = MIN(run->steps, RUN_BATCHES);
	map_for_each(stepper, &run->steppers)
		measure_steps(run, stepper);
	follow_steppers(run, model);
}

void run_ignore_steps(struct run_summary *run)
{
	groups_free(&run->measures[MEASURE_STEP]);
	run->whole_run = true;
	run->dropped_warm_up = false;
	run->batches = 1;
	run->weight[0] = 1;
	measure_of(run, MEASURE_STEP, "run")->time[0] = (double)(run->end - run->start);
}

static const struct stepper *stepper_of(const struct run_summary *run, const struct thread *thread)
{
	uint32_t process = thread->process->index;

	return process < run->followed.count ? run->followed.items[process] : NULL;
}

/* An event counts in the step in which it began, and its time in each step that it overlaps. */
static void share_out(struct run_summary *run, enum measure_kind kind, const char *name,
		      const struct event *event)
{
	const struct stepper *stepper = stepper_of(run, event->thread);
	int64_t end = event_end(event);
	struct measure *measure = NULL;

	if (run->whole_run) {
		measure = measure_of(run, kind, name);
		measure->count[0]++;
		measure->time[0] += (double)event->dur;
	} else if (stepper) {
		for (size_t i = spans_find(&stepper->steps, event->ts + 1);
		     i < stepper->steps.count; i++) {
			const struct span *step = &stepper->steps.items[i];
			size_t batch = batch_of(run, stepper, i);

			if (step->first >= end && step->first > event->ts)
				break;
			measure = measure ? measure : measure_of(run, kind, name);
			measure->count[batch] += event->ts >= step->first;
			measure->time[batch] +=
				(double)(MIN(end, step->last) - MAX(event->ts, step->first));
		}
	}
	if (measure)
		measure->counted =
			event->type->kind == KIND_CALL || event->type->kind == KIND_RANGE;
}

static void add_call(void *context, const struct event *event)
{
	bool waits = event_is(event, CLASS_SYNC);

	share_out(context, waits ? MEASURE_WAIT : MEASURE_CALL, event->type->name, event);
	if (event_is(event, CLASS_KERNEL_LAUNCH) && *event_text(event, FIELD_KERNEL, ""))
		share_out(context, MEASURE_KERNEL, event_text(event, FIELD_KERNEL, ""), event);
}

/* The batch of the step that launched it, or -1. A GPU can run a whole step behind its host. */
static int batch_of_launch(const struct run_summary *run, const struct event *work)
{
	const struct stepper *stepper = stepper_of(run, work->thread);
	int64_t time = launch_start(work);
	size_t step;

	if (run->whole_run)
		return 0;
	if (!stepper)
		return -1;
	step = spans_find(&stepper->steps, time + 1);
	if (step == stepper->steps.count || stepper->steps.items[step].first > time)
		return -1;
	return (int)batch_of(run, stepper, step);
}

static void count_whole(struct measure *measure, int batch, const struct event *work)
{
	measure->counted = true;
	measure->count[batch]++;
	measure->time[batch] += (double)work->dur;
}

static void add_gpu_work(struct run_summary *run, const struct event *work)
{
	const char *name = gpu_operation_name(work);
	int batch = batch_of_launch(run, work);

	if (batch < 0)
		return;
	if (event_is(work, CLASS_GPU_KERNEL)) {
		count_whole(measure_of(run, MEASURE_GPU_KERNEL, name), batch, work);
		name = work->type->id == TYPE_GPU_COLLECTIVE ? "all NCCL kernels"
							     : "all compute kernels";
	}
	count_whole(measure_of(run, MEASURE_GPU, name), batch, work);
}

/* Other threads are idle for as long as a step takes, which would only repeat its length. */
static bool runs_the_steps(const struct run_summary *run, const struct thread *thread)
{
	const struct stepper *stepper = stepper_of(run, thread);

	if (run->whole_run)
		return thread->tid == thread->process->pid;
	return stepper && stepper->pid == thread->process->pid && stepper->tid == thread->tid;
}

static void add_state(struct run_summary *run, const struct event *event)
{
	if (event->type->id == TYPE_RUNNABLE)
		share_out(run, MEASURE_WAIT, "waiting for a CPU", event);
	else if (event->type->id == TYPE_BLOCKED)
		share_out(run, MEASURE_WAIT, "blocked", event);
}

void run_add(struct run_summary *run, const struct event *event)
{
	const struct event_type *type = event->type;

	/* Work lasts until a poll happens to see it complete, and its NCCL call counts already. */
	if (!event->thread || type_is(type, CLASS_WORK))
		return;
	/* Operators nest dozens deep, so one change would fill the list. */
	if (type_is(type, CLASS_OPERATOR))
		return;
	if (type_is(type, CLASS_ON_GPU)) {
		add_gpu_work(run, event);
	} else if (type->kind == KIND_CALL) {
		outer_calls_add(&run->calls, event, add_call, run);
		if (!type_is(type, CLASS_CUDA))
			add_call(run, event);
	} else if (type->kind == KIND_RANGE && event_step(event) < 0) {
		bool waits = type_is(type, CLASS_COLLECTIVE);

		share_out(run, waits ? MEASURE_WAIT : MEASURE_RANGE, event_name(event), event);
	} else if (type->kind == KIND_SYSCALL && runs_the_steps(run, event->thread)) {
		share_out(run, MEASURE_SYSCALL, type->name, event);
	} else if (type->kind == KIND_SCHED && runs_the_steps(run, event->thread)) {
		add_state(run, event);
	}
}

void run_free(struct run_summary *run)
{
	struct stepper *stepper;
	struct map *values;

	map_for_each(stepper, &run->steppers)
		vec_free(&stepper->steps);
	map_clear(&run->steppers);
	vec_free(&run->followed);
	for (size_t i = 0; i < MEASURE_KIND_COUNT; i++)
		groups_free(&run->measures[i]);
	outer_calls_free(&run->calls);
	map_for_each(values, &run->facts)
		map_clear(values);
	map_clear(&run->facts);
}
