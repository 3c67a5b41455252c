/*
 * The overhead budget. A trap costs the same however little BPF does, so the only way to spend less
 * is to detach. Each process earns credit as time passes and pays for every traced call; when it
 * runs out, its costliest group of probes is paused, and from then on sampled in short windows.
 */
#include "capture/budget.h"

#include "base/clock.h"
#include "capture/process_table.h"

#define CREDIT_SPAN (NS_PER_S / 2) /* a burst may spend this much time's credit at once */
#define SAMPLE_SETTLES (200 * NS_PER_MS)
#define FIRST_LOOK (500 * NS_PER_MS)
#define SHORTEST_PERIOD (5 * NS_PER_S)
#define LONGEST_PERIOD (40 * NS_PER_S)
#define RESUME_BELOW 0.25 /* of the budget */
#define LATER_BURST 0.1	  /* of a source's own, once a process has started up */

enum meter_state {
	METER_LIVE,
	METER_PAUSED,
	METER_SAMPLING,
};

/* A limit is the chosen budget or, by its id, a source's own on its hot probes. */
#define LIMIT_CHOSEN SOURCE_COUNT
#define LIMIT_COUNT (SOURCE_COUNT + 1)

/* One group of one source's probes, in one process. */
struct meter {
	enum meter_state state;
	struct probe_change probes; /* the prober's latest word */
	int64_t due, period;

	/* Since the credit was last full, or in the sample. */
	uint64_t calls;
	double spent;
	int64_t first_call, last_call, live_for;
	int64_t forgiven_until; /* the calls that a pause was too late for */
};

struct allowance {
	double credit; /* ns */
	int64_t earned_until, counting_since;
	int64_t paid_at; /* when the samples so far will have been earned */
};

struct account {
	struct traced_process *process;
	struct allowance allowances[LIMIT_COUNT];
	bool is_caller;
	bool has_started_up; /* it is older than the capture, or has ended a step */
	int64_t reported_until;
	uint64_t unreported;
	double unreported_cost;
	int64_t resumed_at, look_after; /* the second is 0 while no call can be hidden */
	struct meter meters[SOURCE_COUNT * GROUP_COUNT];
};

struct budget {
	struct capture *capture;
	const struct source *const *registry;
	uint32_t sources;
	double shares[LIMIT_COUNT]; /* 0 for none */
	struct probe_costs costs;
	uint64_t since;	     /* the start, in ns since boot */
	struct map accounts; /* by image */
};

/* A source's own limit holds where the chosen budget is looser, or there is none. 0 if not. */
static double own_share(const struct capture_options *options, enum source_id source)
{
	const struct source *limited = options->registry[source];
	double share = options->detail != DETAIL_FULL && limited->light_share ? limited->light_share
									      : limited->hot_share;

	if (!(options->sources & ~options->named_sources & SOURCE_BIT(source)))
		return 0;
	return options->budget == 0 || options->budget > share ? share : 0;
}

const char *budget_pause_reason(const struct capture_options *options, enum source_id source)
{
	if (own_share(options, source) > 0)
		return options->registry[source]->hot_reason;
	return options->budget > 0 ? "detached to keep within the overhead budget" : NULL;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): meter is a name being declared. */
#define for_each_meter(meter, account)                                                             \
	for (struct meter *meter = (account)->meters;                                              \
	     meter < (account)->meters + ARRAY_SIZE((account)->meters); meter++)
/* NOLINTEND(bugprone-macro-parentheses) */

static unsigned limit_of(const struct budget *budget, const struct meter *meter)
{
	enum source_id source = meter->probes.source;

	return meter->probes.group == GROUP_HOT && budget->shares[source] > 0 ? source
									      : LIMIT_CHOSEN;
}

static void reset_count(struct meter *meter)
{
	meter->calls = 0;
	meter->spent = 0;
	meter->first_call = meter->last_call = meter->live_for = 0;
}

static double price(const struct budget *budget, const struct meter *meter, bool paired,
		    bool stepped)
{
	return probe_call_cost(&budget->costs, paired && !meter->probes.entry_only, stepped,
			       meter->probes.links);
}

static void decide(struct budget *budget, struct account *account, struct meter *meter,
		   const char *decision, int64_t span, int64_t now)
{
	struct event event = event_at(schema_type(TYPE_BUDGET), now);

	event_set_text(&event, FIELD_SOURCE, budget->registry[meter->probes.source]->name);
	event_set_text(&event, FIELD_GROUP, probe_group_name(meter->probes.group));
	event_set_text(&event, FIELD_DECISION, decision);
	event_set_number(&event, FIELD_CALLS_PER_S,
			 (int64_t)((double)meter->calls * NS_PER_S / (double)MAX(span, 1)));
	event_set_number(&event, FIELD_ESTIMATED, meter->state == METER_SAMPLING);
	event_set_number(&event, FIELD_CALL_COST_NS,
			 (int64_t)(meter->calls
					   ? meter->spent / (double)meter->calls
					   : price(budget, meter, true, meter->probes.stepped)));
	reset_count(meter);
	capture_emit(budget->capture, account->process->main_thread, &event);
}

static void note_pause(struct budget *budget, struct account *account, const struct meter *meter,
		       int64_t now)
{
	process_note_pause(budget->capture, account->process, meter->probes.source, now);
}

static void steer(struct budget *budget, struct account *account, struct meter *meter,
		  enum probe_wish wish, int64_t now)
{
	process_steer(budget->capture, account->process, meter->probes.source, meter->probes.group,
		      wish);
	note_pause(budget, account, meter, now);
}

/* A group that keeps proving costly is looked at less and less often. */
static void put_off(struct meter *meter, int64_t now)
{
	meter->state = METER_PAUSED;
	meter->period = MIN(MAX(2 * meter->period, SHORTEST_PERIOD), LONGEST_PERIOD);
	meter->due = now + meter->period;
}

static double full_credit(const struct budget *budget, const struct account *account,
			  unsigned limit)
{
	double burst = limit == LIMIT_CHOSEN ? 0 : (double)budget->registry[limit]->hot_burst;

	return MAX(burst * (account->has_started_up ? LATER_BURST : 1),
		   budget->shares[limit] * CREDIT_SPAN);
}

static void earn(struct budget *budget, struct account *account, unsigned limit, int64_t now)
{
	struct allowance *allowance = &account->allowances[limit];
	double full = full_credit(budget, account, limit);

	if (now > allowance->earned_until) {
		allowance->credit +=
			budget->shares[limit] * (double)(now - allowance->earned_until);
		allowance->earned_until = now;
	}
	if (allowance->credit < full)
		return;
	allowance->credit = full;
	allowance->counting_since = now;
	for_each_meter(meter, account) {
		if (meter->calls && meter->state == METER_LIVE && limit_of(budget, meter) == limit)
			reset_count(meter);
	}
}

static void pause_costliest(struct budget *budget, struct account *account, unsigned limit,
			    int64_t now)
{
	struct allowance *allowance = &account->allowances[limit];
	struct meter *costliest = NULL;

	for_each_meter(meter, account) {
		if (meter->state == METER_LIVE && meter->calls &&
		    limit_of(budget, meter) == limit &&
		    (!costliest || meter->spent > costliest->spent))
			costliest = meter;
	}
	if (!costliest)
		return;
	/* What it spent is forgiven, so that the other groups are judged on their own calls. */
	allowance->credit += costliest->spent;
	costliest->forgiven_until = now + CREDIT_SPAN;
	decide(budget, account, costliest, "pause", now - allowance->counting_since, now);
	put_off(costliest, now);
	steer(budget, account, costliest, WISH_PAUSED, now);
}

static void charge(struct budget *budget, struct account *account, struct meter *meter,
		   const struct event *event, double cost)
{
	unsigned limit = limit_of(budget, meter);
	struct allowance *allowance = &account->allowances[limit];
	double cold = account->process->cold_traps * (double)budget->costs.cold;
	int64_t now = event_end(event);

	if (!account->is_caller && !budget->registry[meter->probes.source]->fires_when_idle) {
		account->is_caller = true;
		process_mark(budget->capture, account->process, TRAIT_CALLER);
	}
	if (budget->shares[limit] == 0 || (event->flags & EVENT_OPEN))
		return;
	earn(budget, account, limit, now);
	meter->first_call = meter->calls++ ? meter->first_call : now;
	meter->last_call = now;
	account->unreported++;
	account->unreported_cost += cost + cold;
	if (limit != LIMIT_CHOSEN && account->has_started_up && capture_is_light(budget->capture))
		cost += cold;
	meter->spent += cost;
	if (meter->probes.group == GROUP_HOT && event->ts > account->resumed_at)
		account->look_after = 0;
	if (meter->state == METER_LIVE) {
		allowance->credit -= cost;
		if (allowance->credit < 0)
			pause_costliest(budget, account, limit, now);
	} else if (now > meter->forgiven_until) {
		allowance->paid_at =
			MAX(allowance->paid_at, now) + (int64_t)(cost / budget->shares[limit]);
	}
}

static struct account *account_of(struct budget *budget, const struct traced_process *process,
				  enum source_id source)
{
	return budget->sources & SOURCE_BIT(source) ? map_find_id(&budget->accounts, process->image)
						    : NULL;
}

static struct meter *meter_of(struct account *account, enum source_id source,
			      enum probe_group group)
{
	return &account->meters[source * GROUP_COUNT + group];
}

static bool on_call(void *state, struct call *call)
{
	struct budget *budget = state;
	struct account *account = account_of(budget, call->thread->process, call->table->source);
	bool paired = call->function->end != END_NONE && !(call->event.flags & EVENT_END_UNKNOWN);
	struct meter *meter;

	if (account) {
		meter = meter_of(account, call->table->source, call->function->group);
		charge(budget, account, meter, &call->event,
		       price(budget, meter, paired, call->plan->stepped));
	}
	return true;
}

static void on_trapped(void *state, struct traced_process *process, const struct event *event,
		       enum source_id source, unsigned traps)
{
	struct account *account = account_of(state, process, source);
	struct meter *meter = account ? meter_of(account, source, GROUP_HOT) : NULL;

	if (meter)
		charge(state, account, meter, event,
		       traps * price(state, meter, false, meter->probes.stepped));
}

static void on_emitted(void *state, struct traced_thread *thread, const struct event *event)
{
	struct account *account =
		thread && event_is(event, CLASS_STEP)
			? map_find_id(&((struct budget *)state)->accounts, thread->process->image)
			: NULL;

	if (account)
		account->has_started_up = true;
}

static void on_probes_changed(void *state, struct traced_process *process,
			      const struct probe_change *change)
{
	struct budget *budget = state;
	struct account *account = account_of(budget, process, change->source);
	struct meter *meter = account ? meter_of(account, change->source, change->group) : NULL;
	struct probe_change before;

	budget->costs = change->costs;
	if (!meter)
		return;
	before = meter->probes;
	meter->probes = *change;
	if (before.live && change->live) {
		meter->probes.since = before.since;
	} else if (before.live) {
		meter->probes.links = before.links; /* calls go on until the links are closed */
		meter->live_for += MIN(change->since, capture_now(budget->capture)) - before.since;
		/* It shared its probes with a process that has been paused. */
		if (meter->state == METER_LIVE)
			note_pause(budget, account, meter, capture_now(budget->capture));
	}
}

/* A sample lasts as long as calls come: an older kernel takes seconds to remove the probes. */
static void judge_sample(struct budget *budget, struct account *account, struct meter *meter,
			 int64_t now)
{
	int64_t length = MAX(meter->live_for, meter->last_call - meter->first_call);

	if (!meter->live_for || meter->probes.live ||
	    now - MAX(meter->last_call, meter->probes.since) < SAMPLE_SETTLES) {
		if (now - meter->due > LONGEST_PERIOD)
			put_off(meter, now);
	} else if (meter->spent <
		   RESUME_BELOW * budget->shares[limit_of(budget, meter)] * (double)length) {
		decide(budget, account, meter, "resume", length, now);
		meter->state = METER_LIVE;
		steer(budget, account, meter, WISH_LIVE, now);
		account->resumed_at = now;
		account->look_after = FIRST_LOOK;
	} else {
		decide(budget, account, meter, "sample", length, now);
		put_off(meter, now);
		note_pause(budget, account, meter, now);
	}
}

static void review(struct budget *budget, struct account *account, struct meter *meter, int64_t now)
{
	if (meter->state == METER_SAMPLING) {
		judge_sample(budget, account, meter, now);
	} else if (now >= MAX(meter->due, account->allowances[limit_of(budget, meter)].paid_at)) {
		meter->state = METER_SAMPLING;
		meter->due = now;
		reset_count(meter);
		steer(budget, account, meter, WISH_SAMPLE, now);
	}
}

static void report(struct budget *budget, struct account *account, int64_t now)
{
	struct event event = event_over(schema_type(TYPE_OVERHEAD), account->reported_until,
					MAX(now, account->reported_until));

	event_set_number(&event, FIELD_CALLS, (int64_t)account->unreported);
	event_set_number(&event, FIELD_ESTIMATED_NS, (int64_t)account->unreported_cost);
	if (account->unreported && budget->shares[LIMIT_CHOSEN] > 0)
		capture_emit(budget->capture, account->process->main_thread, &event);
	account->unreported = 0;
	account->unreported_cost = 0;
	account->reported_until = now;
}

/*
 * A process may have fallen quiet because it hangs in a call that it entered during the pause. Only
 * its stack shows that call, and its end, so it is looked at less and less often until it works
 * again.
 */
static void look_for_hidden_call(struct budget *budget, struct account *account, int64_t now)
{
	if (!account->look_after || now - account->resumed_at < account->look_after)
		return;
	account->look_after *= 2;
	process_ask_for_stacks(budget->capture, account->process);
}

static void on_checkpoint(void *state, int64_t now, bool last)
{
	struct budget *budget = state;
	struct account *account;

	map_for_each(account, &budget->accounts) {
		report(budget, account, now);
		look_for_hidden_call(budget, account, now);
		for_each_meter(meter, account) {
			if (meter->state != METER_LIVE && !last)
				review(budget, account, meter, now);
		}
	}
}

static void on_started(void *state, struct traced_process *process, struct traced_process *parent)
{
	struct budget *budget = state;
	struct account *account =
		map_obtain_id(&budget->accounts, process->image, sizeof(*account), NULL);

	*account = (struct account){ process,
				     .has_started_up = process->attached &&
						       process->process.start_time < budget->since,
				     .reported_until = capture_now(budget->capture) };
	for (unsigned limit = 0; limit < LIMIT_COUNT; limit++)
		account->allowances[limit].credit = full_credit(budget, account, limit);
	for (size_t i = 0; i < ARRAY_SIZE(account->meters); i++)
		account->meters[i].probes =
			(struct probe_change){ i / GROUP_COUNT, i % GROUP_COUNT };
}

static void on_ended(void *state, struct traced_process *process, int64_t time)
{
	struct budget *budget = state;
	struct account *account = map_find_id(&budget->accounts, process->image);

	if (account) {
		report(budget, account, time);
		map_remove(&budget->accounts, account);
	}
}

static int start(void *state, struct capture *capture, struct error *err)
{
	const struct capture_options *options = capture_options(capture);
	struct budget *budget = state;

	budget->capture = capture;
	budget->registry = options->registry;
	budget->since = (uint64_t)clock_read(CLOCK_BOOTTIME);
	budget->shares[LIMIT_CHOSEN] = options->budget;
	for (enum source_id source = 0; source < SOURCE_COUNT; source++) {
		budget->shares[source] = own_share(options, source);
		budget->sources |= budget_pause_reason(options, source) ? SOURCE_BIT(source) : 0;
	}
	return 0;
}

static void free_state(void *state)
{
	map_clear(&((struct budget *)state)->accounts);
}

const struct module budget_module = {
	.name = "the overhead budget",
	.state_size = sizeof(struct budget),
	.start = start,
	.free = free_state,
	.call = on_call,
	.emitted = on_emitted,
	.probes_changed = on_probes_changed,
	.trapped = on_trapped,
	.process_started = on_started,
	.process_ended = on_ended,
	.checkpoint = on_checkpoint,
};
