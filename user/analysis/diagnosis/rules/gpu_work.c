/*
 * straggler, in a trace that has the kernels: one GPU computes for longer than the others, which
 * wait for it. The same kernels may be slower on it (slow_gpu), it may have been given more to do
 * in that step (uneven_work), or its stage of a pipeline may always have more (stage). Or it is its
 * copies that take longer (slow_copies).
 */
#include <math.h>

#include "analysis/diagnosis/delays.h"
#include "analysis/diagnosis/gpus.h"
#include "base/select.h"

#define SLOWER 1.1
#define STEADY_SHARE 0.8    /* of the steps */
#define LOST_SHARE 0.1	    /* of the time */
#define ONE_RANKS_SHARE 0.7 /* of what is lost */
#define WHOLE_STEP 0.75 /* of the usual count of kernels; a profile may begin or end within one */
#define LONGER_STAGE 1.2
#define RANKS_SHOWN 8

/* The ranks that do the same work: a stage of a pipeline, or all. */
struct stage {
	rank_list ranks;
	int64_t *computing; /* by rank and slot; 0 where it is unknown */
	int64_t mean;	    /* of the median rank */
};

static int64_t *times_of(const struct diagnosis_context *context, const struct stage *stage,
			 size_t rank)
{
	return stage->computing + rank * context->step_count;
}

static const struct gpu_step *gpu_step_at(const struct rank_state *rank, size_t slot)
{
	return rank->slots && rank->slots[slot].step
		       ? gpu_step_of(rank->process->gpu, rank->slots[slot].step)
		       : NULL;
}

static const struct gpu_step *usual_step(const struct diagnosis_context *context,
					 const struct rank_state *rank)
{
	VEC(struct keyed) counts = { 0 };
	const struct gpu_step *step;

	for (size_t slot = 0; slot < context->step_count; slot++) {
		if ((step = gpu_step_at(rank, slot)) && step->kernels)
			*vec_add(&counts) = (struct keyed){ step->kernels, slot };
	}
	step = counts.count
		       ? gpu_step_at(
				 rank,
				 select_place(counts.items, counts.count, counts.count / 2).index)
		       : NULL;
	vec_free(&counts);
	return step;
}

static int64_t fill_times(const struct diagnosis_context *context, const struct rank_state *rank,
			  int64_t *times)
{
	const struct gpu_step *usual = usual_step(context, rank);
	double sum = 0, count = 0;

	for (size_t slot = 0; usual && slot < context->step_count; slot++) {
		const struct gpu_step *step = gpu_step_at(rank, slot);

		if (!step || step->kernels < WHOLE_STEP * usual->kernels)
			continue;
		times[slot] = step->computing;
		sum += (double)step->computing;
		count++;
	}
	return count ? (int64_t)(sum / count) : 0;
}

static void measure(const struct diagnosis_context *context, struct stage *stage)
{
	size_t count = stage->ranks.count;
	struct keyed *means = xcalloc(count, sizeof(*means));

	stage->computing = xcalloc(count * context->step_count, sizeof(*stage->computing));
	for (size_t i = 0; i < count; i++)
		means[i].key =
			fill_times(context, stage->ranks.items[i], times_of(context, stage, i));
	stage->mean = select_place(means, count, (count - 1) / 2).key;
	free(means);
	find_kernel_paces(&stage->ranks);
}

static int64_t exposed_communication(const struct rank_state *rank)
{
	return gpu_shares_of(busiest_gpu(rank->process)).communication;
}

static double mean_waiting(const struct stage *stage)
{
	double sum = 0;

	vec_for_each(rank, &stage->ranks)
		sum += (double)exposed_communication(*rank);
	return sum / (double)stage->ranks.count;
}

/* A rank that waits has NCCL's kernels beside its own, which slows those too. */
static bool is_waited_for(const struct stage *stage, const struct rank_state *rank)
{
	size_t waiting_less = 0;

	vec_for_each(peer, &stage->ranks)
		waiting_less += exposed_communication(*peer) < exposed_communication(rank);
	return 2 * waiting_less < stage->ranks.count;
}

static bool is_steadily_longer(const struct diagnosis_context *context, const struct stage *stage,
			       size_t rank)
{
	const int64_t *times = times_of(context, stage, rank);
	size_t known = 0, longer = 0;

	for (size_t slot = 0; slot < context->step_count; slot++) {
		size_t shorter = 0, others = 0;

		for (size_t peer = 0; times[slot] && peer < stage->ranks.count; peer++) {
			int64_t time = peer == rank ? 0 : times_of(context, stage, peer)[slot];

			others += time > 0;
			shorter += time > 0 && time < times[slot];
		}
		known += others > 0;
		longer += 2 * shorter > others;
	}
	return (double)longer >= STEADY_SHARE * (double)known;
}

static struct finding *add_gpu_finding(const struct diagnosis_context *context, const char *cause,
				       const struct job_process *process, int64_t each_step)
{
	struct finding *finding =
		add_job_finding(context, "straggler", SEVERITY_WARNING, cause, process);

	finding_began(finding, context->step_count ? context->steps[0].turn_start : -1,
		      PRECEDENCE_EXPLAINED);
	if (context->step_count) {
		finding->cost = (int64_t)MIN((double)each_step * (double)context->step_count, 1e18);
		fact_duration(finding, "late_by_ns", each_step);
	}
	return finding;
}

static void report_slow(const struct diagnosis_context *context, const struct stage *stage,
			const struct rank_state *rank)
{
	const struct job_process *process = rank->process;
	double more = MIN(rank->kernel_pace - 1, 1e6);
	struct finding *finding = add_gpu_finding(context, "slow_gpu", process,
						  (int64_t)MIN(more * (double)stage->mean, 1e18));
	struct report *report = context->report;

	finding->summary = say(
		report,
		"the GPU of %s (GPU %d of %s) is slow: the same kernels take %.0f%% longer than on its peers.",
		say_who(report, process), (int)busiest_gpu(process)->device, process->host->name,
		100 * more);
	finding->advice = SLOW_GPU_ADVICE;
	fact_text(report, finding, "pattern", "steady");
	fact_number(finding, "kernels_slower_percent", llround(100 * more));
	add_gpu_facts(report, finding, process);
}

static bool judge_paces(const struct diagnosis_context *context, const struct stage *stage)
{
	size_t shown = 0;

	for (size_t i = 0; i < stage->ranks.count && shown < RANKS_SHOWN; i++) {
		const struct rank_state *rank = stage->ranks.items[i];

		if (rank->kernel_pace >= SLOWER && is_waited_for(stage, rank) &&
		    is_steadily_longer(context, stage, i)) {
			report_slow(context, stage, rank);
			shown++;
		}
	}
	return shown;
}

/* A rank that waits hides its copies behind NCCL's kernels, so their whole times are compared. */
static void judge_copies(const struct diagnosis_context *context, const struct stage *stage)
{
	size_t count = stage->ranks.count, shown = 0;
	struct keyed *times = xcalloc(count, sizeof(*times));
	int64_t usual;

	for (size_t i = 0; i < count; i++)
		times[i].key = busiest_gpu(stage->ranks.items[i]->process)->transfers;
	usual = select_place(times, count, (count - 1) / 2).key;
	free(times);
	vec_for_each(rank, &stage->ranks) {
		const struct job_process *process = (*rank)->process;
		const struct gpu_use *device = busiest_gpu(process);
		struct gpu_shares shares = gpu_shares_of(device);
		int64_t lost = MIN(device->transfers - usual, shares.copying);
		int64_t steps = (int64_t)MAX(process->gpu->step_count, 1);
		struct finding *finding;

		if ((double)lost <= LOST_SHARE * (double)shares.span ||
		    mean_waiting(stage) < (double)lost / 4 || !is_waited_for(stage, *rank) ||
		    shown++ >= RANKS_SHOWN)
			continue;
		finding = add_gpu_finding(context, "slow_copies", process, lost / steps);
		finding->summary = say(
			context->report,
			"the GPU of %s (GPU %d of %s) copies for %s of a step, where the typical peer copies for %s.",
			say_who(context->report, process), (int)device->device, process->host->name,
			format_duration(device->transfers / steps).text,
			format_duration(usual / steps).text);
		finding->advice =
			"Compare the ranks' bytes with 'sidelight stats -r cuda_gpu_mem_size_sum --by rank'. If they are equal, check this GPU's PCIe link and its NUMA node.";
		finding->action = ACTION_CHECK_HOST;
	}
}

struct unevenness {
	const struct stage *stage;
	double lost, longest, time; /* sums over the steps */
	size_t steps;
	const struct rank_state *worst;
	bool rotates;
	span_set ranks;
};

/* With even work, each step would take the mean of its ranks' times in place of the longest. */
static struct unevenness weigh_unevenness(const struct diagnosis_context *context,
					  const struct stage *stage)
{
	double *by_rank = xcalloc(stage->ranks.count, sizeof(*by_rank));
	struct unevenness sum = { stage };
	size_t worst = 0;

	for (size_t slot = 0; slot < context->step_count; slot++) {
		size_t known = 0, longest = 0;
		double all = 0, most, lost;

		for (size_t i = 0; i < stage->ranks.count; i++) {
			int64_t time = times_of(context, stage, i)[slot];

			known += time > 0;
			all += (double)time;
			longest = time > times_of(context, stage, longest)[slot] ? i : longest;
		}
		if (known < MAX(stage->ranks.count, 2))
			continue;
		most = (double)times_of(context, stage, longest)[slot];
		lost = most - all / (double)known;
		sum.steps++;
		sum.lost += lost;
		sum.longest += most;
		sum.time += (double)step_turn(&context->steps[slot]);
		by_rank[longest] += lost;
		worst = by_rank[longest] > by_rank[worst] ? longest : worst;
		ranks_add(&sum.ranks, stage->ranks.items[longest]->process);
	}
	sum.worst = stage->ranks.items[worst];
	sum.rotates = by_rank[worst] < ONE_RANKS_SHARE * sum.lost;
	free(by_rank);
	return sum;
}

static void report_uneven(const struct diagnosis_context *context, struct unevenness *sum)
{
	int64_t longest = (int64_t)(sum->longest / (double)sum->steps),
		lost = (int64_t)(sum->lost / (double)sum->steps);
	struct finding *finding = add_gpu_finding(context, "uneven_work",
						  sum->rotates ? NULL : sum->worst->process, lost);
	struct report *report = context->report;

	finding->summary = say(
		report, "%s computes for %s of a step, where the mean of %zu ranks is %s: %s.",
		sum->rotates ? "the busiest GPU"
			     : say(report, "the GPU of %s", say_who(report, sum->worst->process)),
		format_duration(longest).text, sum->stage->ranks.count,
		format_duration(longest - lost).text,
		sum->rotates ? "the work is uneven, and another rank has the most in each step"
			     : "it has more work than its peers");
	finding->advice =
		"Give each rank equal work in each step: pack or sort sequences by their length, or shard the model more evenly.";
	finding->action = ACTION_FIX_CODE;
	fact_text(report, finding, "pattern", sum->rotates ? "rotating" : "steady");
	if (sum->rotates)
		fact_text(report, finding, "ranks", say_list(report, &sum->ranks));
	fact_number(finding, "steps", (int64_t)sum->steps);
}

static void judge_unevenness(const struct diagnosis_context *context, const struct map *stages)
{
	struct unevenness worst = { 0 };
	const struct stage *stage;

	map_for_each(stage, stages) {
		struct unevenness sum = weigh_unevenness(context, stage);

		if (sum.lost > worst.lost && sum.lost >= LOST_SHARE * sum.time &&
		    mean_waiting(stage) >= sum.lost / 2) {
			vec_free(&worst.ranks);
			worst = sum;
		} else {
			vec_free(&sum.ranks);
		}
	}
	if (worst.stage)
		report_uneven(context, &worst);
	vec_free(&worst.ranks);
}

static void judge_stages(const struct diagnosis_context *context, const struct map *stages)
{
	const struct stage *stage, *longest = map_first(stages);
	struct report *report = context->report;
	double sum = 0, count = (double)map_count(stages), others;
	struct finding *finding;
	span_set ranks = { 0 };

	map_for_each(stage, stages) {
		if (!stage->mean)
			return;
		sum += (double)stage->mean;
		longest = stage->mean > longest->mean ? stage : longest;
	}
	others = (sum - (double)longest->mean) / (count - 1);
	if ((double)longest->mean < LONGER_STAGE * others ||
	    (double)longest->mean - sum / count < LOST_SHARE * (double)context->turn)
		return;
	vec_for_each(rank, &longest->ranks)
		ranks_add(&ranks, (*rank)->process);
	finding = add_gpu_finding(context, "stage", longest->ranks.items[0]->process,
				  longest->mean - (int64_t)(sum / count));
	finding->summary = say(
		report,
		"the pipeline waits for the stage of %s, which computes for %s of each %s step where the others compute for %s.",
		say_ranks(report, &ranks), format_duration(longest->mean).text,
		format_duration(context->turn).text, format_duration((int64_t)others).text);
	finding->advice = STAGE_ADVICE;
	finding->action = ACTION_FIX_CONFIG;
	fact_text(report, finding, "pattern", "steady");
	fact_text(report, finding, "ranks", say_list(report, &ranks));
	vec_free(&ranks);
}

void rule_gpu_work(const struct diagnosis_context *context)
{
	struct map stages = { 0 };
	bool has_slow = false;
	struct stage *stage;

	vec_for_each(rank, &context->ranks) {
		const struct gpu_step *step;

		if (!has_gpu_activity(rank->process->gpu))
			continue;
		step = usual_step(context, rank);
		stage = map_obtain_id(&stages, step ? step->exchanges : 0, sizeof(*stage), NULL);
		*vec_add(&stage->ranks) = rank;
	}
	map_for_each(stage, &stages) {
		measure(context, stage);
		has_slow |= judge_paces(context, stage);
		judge_copies(context, stage);
	}
	if (!has_slow)
		judge_unevenness(context, &stages);
	if (map_count(&stages) > 1)
		judge_stages(context, &stages);
	map_for_each(stage, &stages) {
		vec_free(&stage->ranks);
		free(stage->computing);
	}
	map_clear(&stages);
}
