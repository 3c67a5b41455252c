/*
 * straggler, slow_gpu: a rank's host is on time, but its GPU is not. Collectives end together, so
 * their ends do not show it. Two other things do: a collective that runs on its peers' GPUs and has
 * yet to start on its own, and the pace at which a full queue takes its launches.
 */
#include <inttypes.h>
#include <math.h>

#include "analysis/diagnosis/context.h"
#include "analysis/diagnosis/gpus.h"
#include "base/select.h"

#define LATE_SHARE 0.05 /* of the step so far; a sighting shows only part of the delay */
#define LATE_AT_LEAST NS_PER_MS
#define CHANCE 1e-3
#define CHANCE_BY_STEPS 1e-2
#define SLOWER 1.1
#define FEWEST_PACED 24 /* launches of a step */
#define FEWEST_SIGHTINGS 10
#define FEWEST_RUNNING 5
#define LATE_MORE_OFTEN 10 /* than its peers */
#define RANKS_SHOWN 8

typedef VEC(double) numbers;

struct gpu_evidence {
	const struct rank_state *rank;
	size_t sightings;
	size_t running; /* collectives that it was seen in */
	size_t early;	/* of those, the ones that it started no later than its peers do */
	numbers leads;	/* for each that it had not started well after its peers do: by how much */
	size_t surely_late; /* of those, the ones that neither its host nor a longer step explains
			     */
	int64_t host_lead;  /* how much later than the typical one its host usually is */
	double pace;	    /* the time of its kernels over the typical rank's, or 0 */
};

typedef VEC(struct gpu_evidence) gpu_list;

/* The sightings of one collective's start on any rank. */
struct starts {
	VEC(const struct start_sighting *) sightings;
	VEC(struct keyed) times;
	size_t running; /* how many saw it so */
	const struct start_sighting *usual;
};

static int compare_numbers(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

static double quantile(numbers *list, double share)
{
	vec_sort(list, compare_numbers);
	return list->count ? list->items[(size_t)(share * (double)(list->count - 1))] : 0;
}

static int64_t phase(const struct start_sighting *sighting, int64_t time)
{
	return sighting->anchor == TIME_UNKNOWN ? time : time - sighting->anchor;
}

static void add_start(struct map *by_key, const struct start_sighting *sighting)
{
	struct starts *starts = map_obtain_id(by_key, sighting->key, sizeof(*starts), NULL);

	*vec_add(&starts->times) =
		(struct keyed){ phase(sighting, sighting->started), starts->sightings.count };
	*vec_add(&starts->sightings) = sighting;
	starts->running += sighting->waited;
}

/*
 * A poll comes some time after the start. The lowest decile is early, and yet no freak. Where polls
 * are rare, most come after the end, and only those that saw it running are near its start.
 */
static void choose_usual(struct starts *starts)
{
	size_t count = starts->times.count, place = (count - 1) / 10;

	if (starts->running >= FEWEST_RUNNING)
		place = MIN(place, starts->running / FEWEST_RUNNING);
	starts->usual =
		starts->sightings.items[select_place(starts->times.items, count, place).index];
	vec_free(&starts->times);
	vec_free(&starts->sightings);
}

static const struct start_sighting *usual_start(const struct map *by_key, uint64_t key)
{
	const struct starts *starts = map_find_id(by_key, key);

	return starts ? starts->usual : NULL;
}

/* How much later than in `usual` its GPU was, at least; 0 if that cannot be told. */
static int64_t lead_of(const struct diagnosis_context *context, const struct start_sighting *own,
		       const struct start_sighting *usual, int64_t clock_uncertainty)
{
	int64_t lead;

	if (own->not_started == TIME_UNKNOWN)
		return 0;
	lead = phase(own, own->not_started) - phase(usual, usual->started);
	if (own->anchor != TIME_UNKNOWN)
		return lead;
	/* Without an anchor, only a host that is a whole step ahead is surely not the late one. */
	return clock_uncertainty >= 0 && usual->started - own->enqueued >= context->turn
		       ? lead - clock_uncertainty
		       : 0;
}

/* How much of that its host can explain. */
static int64_t host_lead_of(const struct diagnosis_context *context,
			    const struct start_sighting *own, const struct start_sighting *usual)
{
	int64_t lead = phase(own, own->enqueued) - phase(usual, usual->enqueued);

	if (phase(usual, usual->started) - phase(own, own->enqueued) >= context->turn)
		return 0;
	if (own->first_launch != TIME_UNKNOWN && usual->first_launch != TIME_UNKNOWN)
		lead = MAX(lead, phase(own, own->first_launch) - phase(usual, usual->first_launch));
	return lead;
}

/* The median over all its sightings. */
static int64_t usual_host_lead(const struct diagnosis_context *context, const struct works *works,
			       const struct map *starts)
{
	numbers leads = { 0 };
	int64_t lead;

	vec_for_each(own, &works->sightings) {
		const struct start_sighting *usual = usual_start(starts, own->key);

		if (usual)
			*vec_add(&leads) = (double)host_lead_of(context, own, usual);
	}
	lead = (int64_t)quantile(&leads, 0.5);
	vec_free(&leads);
	return lead;
}

/* An early start comes with an early host, so each host is set against the typical one. */
static void weigh_hosts(const struct diagnosis_context *context, gpu_list *gpus,
			const struct map *starts)
{
	numbers leads = { 0 };
	int64_t typical;

	vec_for_each(gpu, gpus) {
		gpu->host_lead = usual_host_lead(context, &gpu->rank->process->works, starts);
		*vec_add(&leads) = (double)gpu->host_lead;
	}
	typical = (int64_t)quantile(&leads, 0.5);
	vec_for_each(gpu, gpus)
		gpu->host_lead = MAX(gpu->host_lead - typical, 0);
	vec_free(&leads);
}

/* Early in a step, a slow GPU has had little time to fall behind. */
static int64_t margin_at(const struct diagnosis_context *context,
			 const struct start_sighting *usual)
{
	int64_t run = usual->anchor == TIME_UNKNOWN
			      ? context->turn
			      : MIN(phase(usual, usual->started), context->turn);

	return MAX((int64_t)(LATE_SHARE * (double)run), LATE_AT_LEAST);
}

static int64_t step_spread(const struct diagnosis_context *context, const gpu_list *gpus)
{
	const struct works *works = &gpus->items[0].rank->process->works;
	numbers periods = { 0 };
	double spread;

	vec_for_each(period, &works->periods)
		*vec_add(&periods) = (double)*period;
	spread = periods.count >= FEWEST_STEPS ? quantile(&periods, 0.9) - quantile(&periods, 0.1)
					       : (double)context->turn;
	vec_free(&periods);
	return (int64_t)spread;
}

static void weigh_sightings(const struct diagnosis_context *context, gpu_list *gpus)
{
	int64_t spread = step_spread(context, gpus),
		clocks = model_clock_uncertainty(context->model);
	struct map starts = { 0 };
	struct starts *of_one;

	vec_for_each(gpu, gpus) {
		gpu->sightings = gpu->rank->process->works.sightings.count;
		vec_for_each(sighting, &gpu->rank->process->works.sightings) {
			gpu->running += sighting->waited;
			if (sighting->started != TIME_UNKNOWN && sighting->key)
				add_start(&starts, sighting);
		}
	}
	map_for_each(of_one, &starts)
		choose_usual(of_one);
	weigh_hosts(context, gpus, &starts);
	vec_for_each(gpu, gpus) {
		const struct works *works = &gpu->rank->process->works;
		int64_t host = gpu->host_lead;

		vec_for_each(own, &works->sightings) {
			const struct start_sighting *usual = usual_start(&starts, own->key);
			int64_t lead, margin;

			if (!usual)
				continue;
			margin = margin_at(context, usual);
			lead = lead_of(context, own, usual, clocks);
			gpu->early +=
				own->started != TIME_UNKNOWN &&
				phase(own, own->started) < phase(usual, usual->started) + margin;
			gpu->surely_late += lead - MAX(host_lead_of(context, own, usual), host) >=
					    MAX(margin, spread);
			if (lead - host >= margin)
				*vec_add(&gpu->leads) = (double)(lead - host);
		}
	}
	map_clear(&starts);
}

/* 0 unless the launch at this position of a step has often waited for the kernel before. */
static double interval_at(const struct rank_state *rank, size_t position, numbers *scratch)
{
	const struct pace *pace = rank->process->streams.pace;

	scratch->count = 0;
	for (size_t i = 0; pace && i < MIN(pace->counts[position], PACE_SAMPLES); i++)
		*vec_add(scratch) = pace->samples[position][i];
	return scratch->count > PACE_SAMPLES / 2 ? quantile(scratch, 0.5) : 0;
}

/* Ranks with as many launches in a step wait for the same kernel at each of them. */
static void weigh_paces(gpu_list *gpus)
{
	double typical[PACED_LAUNCHES];
	numbers scratch = { 0 }, list = { 0 };
	int64_t launches;

	vec_for_each(gpu, gpus)
		*vec_add(&list) = (double)gpu->rank->launches;
	launches = (int64_t)quantile(&list, 0.5);
	for (size_t position = 0; position < PACED_LAUNCHES; position++) {
		list.count = 0;
		vec_for_each(gpu, gpus) {
			double interval = interval_at(gpu->rank, position, &scratch);

			if (interval > 0 && gpu->rank->launches == launches)
				*vec_add(&list) = interval;
		}
		typical[position] = list.count > 1 ? quantile(&list, 0.5) : 0;
	}
	vec_for_each(gpu, gpus) {
		list.count = 0;
		for (size_t position = 0;
		     gpu->rank->launches == launches && position < PACED_LAUNCHES; position++) {
			double interval = interval_at(gpu->rank, position, &scratch);

			if (interval > 0 && typical[position] > 0)
				*vec_add(&list) = interval / typical[position];
		}
		gpu->pace = list.count >= FEWEST_PACED ? quantile(&list, 0.5) : 0;
	}
	vec_free(&scratch);
	vec_free(&list);
}

/* The chance that one of `ranks` alike is seen running at most `own` times out of `total`. */
static double chance_of_so_few(size_t own, size_t total, size_t ranks)
{
	double share = 1 / (double)ranks, term = (double)total * log1p(-share), sum = 0;

	for (size_t i = 0; i <= own; i++) {
		sum += exp(term);
		term += log((double)(total - i) / (double)(i + 1) * share / (1 - share));
	}
	return sum * (double)ranks;
}

/* `total` has the sums of all the ranks' counts. */
static bool is_slow(const struct gpu_evidence *gpu, const struct gpu_evidence *total, size_t ranks,
		    size_t steps)
{
	/* One delay shows in all the sightings of its step, so a step counts at most once a peer.
	 */
	double alike = MAX((double)total->running / (double)(steps * (ranks - 1)), 1);
	size_t others = (total->running - gpu->running) / (ranks - 1);
	size_t others_late = (total->surely_late - gpu->surely_late) / (ranks - 1);
	bool is_rare = gpu->running * 2 <= others &&
		       chance_of_so_few(gpu->running, total->running, ranks) < CHANCE &&
		       chance_of_so_few((size_t)((double)gpu->running / alike + 0.5),
					(size_t)((double)total->running / alike + 0.5),
					ranks) < CHANCE_BY_STEPS;

	if (gpu->pace >= SLOWER)
		return true;
	/* Where collectives are long, even the last to start one is often seen in it. */
	if (gpu->running * 4 <= others * 3 &&
	    (double)gpu->surely_late > LATE_MORE_OFTEN * ((double)others_late + alike))
		return true;
	if (gpu->running * 2 > others)
		return false;
	/* In a job that never waits, as much pending work as its peers have shows its host ahead.
	 */
	if (gpu->rank->process->works.periods.count < FEWEST_STEPS &&
	    gpu->sightings * 2 >= (total->sightings - gpu->sightings) / (ranks - 1) &&
	    (double)(others - gpu->running) >= LATE_SHARE * (double)gpu->sightings && is_rare)
		return true;
	/* A few sightings do where steps are alike. Otherwise it takes many. */
	if (gpu->surely_late >= 2 && gpu->early * 4 <= gpu->surely_late)
		return true;
	return gpu->leads.count >= 3 && is_rare;
}

static void add_slow_gpu(const struct diagnosis_context *context, struct gpu_evidence *gpu,
			 size_t others_running)
{
	const struct job_process *process = gpu->rank->process;
	struct report *report = context->report;
	struct finding *finding =
		add_job_finding(context, "straggler", SEVERITY_WARNING, "slow_gpu", process);
	int64_t lead = (int64_t)quantile(&gpu->leads, 0.75);
	const char *index = say_gpu_index(report, process), *how;

	finding_began(finding, context->steps[0].turn_start, PRECEDENCE_EXPLAINED);
	fact_text(report, finding, "pattern", "steady");
	if (gpu->pace >= SLOWER) {
		how = say(report, "its kernels take %.0f%% longer than its peers'",
			  100 * (gpu->pace - 1));
		fact_number(finding, "kernels_slower_percent", llround(100 * (gpu->pace - 1)));
		lead = (int64_t)((1 - 1 / gpu->pace) * (double)context->turn);
	} else if (!gpu->leads.count) {
		lead = (int64_t)((double)(others_running - gpu->running) /
				 (double)MAX(gpu->sightings, 1) * (double)context->turn);
		how = "its peers wait for it in collectives, although its host is ahead of it";
	} else {
		how = say(
			report,
			"it starts collectives at least %s after its peers, although its host is on time",
			format_duration(lead).text);
	}
	finding->cost = lead * (int64_t)context->step_count;
	finding->summary =
		say(report, "the GPU of %s%s is slow: %s.", say_who(report, process),
		    *index ? say(report, " (GPU %s of %s)", index, process->host->name) : "", how);
	finding->advice = SLOW_GPU_ADVICE;
	fact_duration(finding, "late_by_ns", lead);
	if (process->works.tells_starts) {
		fact_number(finding, "seen_late", (int64_t)gpu->leads.count);
		fact_number(finding, "seen_waiting", (int64_t)gpu->running);
		fact_number(finding, "peers_seen_waiting", (int64_t)others_running);
	}
	add_gpu_facts(report, finding, process);
}

static void note_if_unjudged(const struct diagnosis_context *context, const gpu_list *gpus)
{
	const struct rank_state *first = gpus->items[0].rank;
	bool paced = true, sighted = true;

	vec_for_each(gpu, gpus) {
		paced &= gpu->pace > 0;
		sighted &= gpu->sightings >= FEWEST_SIGHTINGS;
	}
	if (paced || (first->launches <= 0 && !first->process->works.count))
		return;
	if (starts_are_hidden(context))
		cannot(context, "slow_gpu", false,
		       "this PyTorch does not ask when a collective starts",
		       "Set TORCH_NCCL_ENABLE_TIMING=1 in the job's environment.");
	else if (first->exchanges > 0)
		cannot(context, "slow_gpu", false,
		       "a pipeline's GPUs wait for each other too much for a slow one to stand out",
		       "");
	else if (!sighted)
		cannot(context, "slow_gpu", false, "too few collectives were seen to start",
		       first->process->works.count && !map_count(&first->process->graphs.by_handle)
			       ? "Record for 30 s or more."
			       : "");
}

static void judge(const struct diagnosis_context *context, gpu_list *gpus, size_t *shown)
{
	struct gpu_evidence total = { 0 };

	weigh_sightings(context, gpus);
	weigh_paces(gpus);
	vec_for_each(gpu, gpus) {
		total.sightings += gpu->sightings;
		total.running += gpu->running;
		total.surely_late += gpu->surely_late;
	}
	vec_for_each(gpu, gpus) {
		if (is_slow(gpu, &total, gpus->count, context->step_count) &&
		    (*shown)++ < RANKS_SHOWN)
			add_slow_gpu(context, gpu,
				     (total.running - gpu->running) / (gpus->count - 1));
		vec_free(&gpu->leads);
	}
	if (!*shown)
		note_if_unjudged(context, gpus);
}

/* A late host makes its GPU late too, so that is ruled out first. */
void rule_slow_gpu(const struct diagnosis_context *context)
{
	size_t shown = 0;

	if (context->step_count < FEWEST_STEPS || context->waits_untraced ||
	    has_gpu_times(context) || find_finding(context, "straggler"))
		return;
	vec_for_each(first, &context->ranks) {
		gpu_list gpus = { 0 };

		for (size_t i = 0; first->typical && i < context->ranks.count; i++) {
			const struct rank_state *rank = &context->ranks.items[i];

			if (rank->first_peer == first &&
			    !unseen_within(rank->process, sources_showing(CLASS_WORK), UNSEEN_WAITS,
					   context->steps[0].turn_start,
					   context->steps[context->step_count - 1].end))
				vec_add(&gpus)->rank = rank;
		}
		if (gpus.count > 1)
			judge(context, &gpus, &shown);
		vec_free(&gpus);
	}
}
