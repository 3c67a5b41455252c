/*
 * The overhead budget. A trap costs the same however little BPF does, so the only way to spend less
 * is to detach. Each process earns credit as time passes and pays for every traced call; when it
 * runs out, its costliest group of probes is paused, and from then on sampled in short windows.
 */
#include "base/clock.h"
#include "capture/stacks.h"
#include "capture/state.h"
#include "sources/sources.h"

#define CREDIT_SPAN (NS_PER_S / 2) /* a burst may spend this much time's credit at once */
#define WINDOW (10 * NS_PER_MS)
#define WINDOW_SETTLES (500 * NS_PER_MS)
#define SHORTEST_PERIOD (5 * NS_PER_S)
#define LONGEST_PERIOD (40 * NS_PER_S)
#define RESUME_BELOW 0.25 /* of the budget */
#define PROGRAM_SHARE 1.2 /* the programs' own work, on top of the measured traps */

static const struct field decision_fields[] = {
	{ "source", FIELD_TEXT },      { "group", FIELD_TEXT },	    { "decision", FIELD_TEXT },
	{ "calls_per_s", FIELD_UINT }, { "estimated", FIELD_BOOL }, { "call_cost_ns", FIELD_UINT },
};
static const struct field overhead_fields[] = { { "calls", FIELD_UINT },
						{ "estimated_ns", FIELD_UINT } };
static const struct event_type decision_type = { KIND_COUNTER, "budget", "process", "",
						 EVENT_FIELDS(decision_fields) };
static const struct event_type overhead_type = { KIND_COUNTER, "overhead", "process", "",
						 EVENT_FIELDS(overhead_fields) };

enum meter_state {
	METER_LIVE,
	METER_PAUSED,
	METER_SAMPLING,
};

struct meter {
	enum meter_state state;
	uint64_t calls; /* since the credit was last full, or in the window */
	int64_t due, period;
};

struct account {
	struct traced_process *process;
	double credit; /* ns */
	int64_t earned_until, counting_since, reported_until;
	uint64_t unreported;
	int64_t resumed_at, look_after; /* the second is 0 while no call can be hidden */
	struct meter meters[SOURCE_COUNT * GROUP_COUNT];
};

struct budget {
	struct capture *capture;
	double share, call_cost;
	struct map accounts;	     /* by image */
	const struct event *charged; /* the call that has just been paid for */
};

static void decide(struct budget *budget, struct account *account, struct meter *meter,
		   const char *decision, int64_t span, int64_t now)
{
	size_t index = (size_t)(meter - account->meters);
	struct event event = { .type = &decision_type,
			       .thread = &account->process->main_thread->thread,
			       .ts = now };

	event.values[0].text = source_name(index / GROUP_COUNT);
	event.values[1].text = probe_group_name(index % GROUP_COUNT);
	event.values[2].text = decision;
	event.values[3].u = (uint64_t)((double)meter->calls * NS_PER_S / (double)MAX(span, 1));
	event.values[4].u = meter->state == METER_SAMPLING;
	event.values[5].u = (uint64_t)budget->call_cost;
	meter->calls = 0;
	capture_emit(budget->capture, &event);
}

static void steer(struct budget *budget, struct account *account, struct meter *meter,
		  int64_t live_for, int64_t now)
{
	size_t index = (size_t)(meter - account->meters);

	prober_steer(budget->capture->prober, account->process, index / GROUP_COUNT,
		     index % GROUP_COUNT, live_for, now);
	for_each_hook(budget->capture, paused, account->process, index / GROUP_COUNT, now);
}

/* A group that keeps proving costly is looked at less and less often. */
static void put_off(struct meter *meter, int64_t now)
{
	meter->state = METER_PAUSED;
	meter->period = MIN(MAX(2 * meter->period, SHORTEST_PERIOD), LONGEST_PERIOD);
	meter->due = now + meter->period;
}

static void restart_count(struct account *account, int64_t now)
{
	for (struct meter *meter = account->meters;
	     meter < account->meters + ARRAY_SIZE(account->meters); meter++)
		meter->calls = meter->state == METER_LIVE ? 0 : meter->calls;
	account->counting_since = now;
}

static void pause_costliest(struct budget *budget, struct account *account, int64_t now)
{
	struct meter *costliest = NULL;

	for (struct meter *meter = account->meters;
	     meter < account->meters + ARRAY_SIZE(account->meters); meter++) {
		if (meter->state == METER_LIVE && meter->calls &&
		    (!costliest || meter->calls > costliest->calls))
			costliest = meter;
	}
	if (!costliest)
		return;
	/* What it spent is forgiven, so that the other groups are judged on their own calls. */
	account->credit += (double)costliest->calls * budget->call_cost;
	decide(budget, account, costliest, "pause", now - account->counting_since, now);
	put_off(costliest, now);
	steer(budget, account, costliest, 0, now);
}

static void charge(struct budget *budget, const struct event *event, enum source_id source,
		   enum probe_group group)
{
	struct traced_process *process = ((const struct traced_thread *)event->thread)->process;
	struct account *account = map_find_id(&budget->accounts, process->image);
	double full = budget->share * CREDIT_SPAN;
	int64_t now = event_end(event);
	struct meter *meter;

	if (!account || (event->flags & EVENT_OPEN))
		return;
	if (now > account->earned_until) {
		account->credit += budget->share * (double)(now - account->earned_until);
		account->earned_until = now;
	}
	if (account->credit >= full) {
		account->credit = full;
		restart_count(account, now);
	}
	meter = &account->meters[source * GROUP_COUNT + group];
	meter->calls++;
	account->unreported++;
	if (group == GROUP_HOT && event->ts > account->resumed_at)
		account->look_after = 0;
	if (meter->state != METER_LIVE)
		return;
	account->credit -= budget->call_cost;
	if (account->credit < 0)
		pause_costliest(budget, account, now);
}

static bool on_call(void *state, struct call *call)
{
	struct budget *budget = state;

	budget->charged = &call->event;
	charge(budget, &call->event, call->table->source, call->function->group);
	return true;
}

/* The events of modules that have probes of their own. */
static bool on_event(void *state, struct event *event)
{
	struct budget *budget = state;
	bool is_paid = event == budget->charged;

	if (!event->thread || (event->type->kind != KIND_CALL && event->type->kind != KIND_RANGE))
		return true;
	budget->charged = NULL;
	for (enum source_id source = 0; source < SOURCE_COUNT && !is_paid; source++) {
		if (strcmp(event->type->source, source_name(source)) == 0)
			charge(budget, event, source, GROUP_HOT);
	}
	return true;
}

static void review(struct budget *budget, struct account *account, struct meter *meter, int64_t now)
{
	if (meter->state == METER_PAUSED) {
		meter->state = METER_SAMPLING;
		meter->calls = 0;
		meter->due = now + WINDOW_SETTLES;
		steer(budget, account, meter, WINDOW, now);
	} else if ((double)meter->calls * budget->call_cost <
		   RESUME_BELOW * budget->share * WINDOW) {
		decide(budget, account, meter, "resume", WINDOW, now);
		meter->state = METER_LIVE;
		steer(budget, account, meter, INT64_MAX, now);
		account->resumed_at = now;
		account->look_after = WINDOW_SETTLES;
	} else {
		decide(budget, account, meter, "sample", WINDOW, now);
		put_off(meter, now);
		for_each_hook(budget->capture, paused, account->process,
			      (meter - account->meters) / GROUP_COUNT, now);
	}
}

static void report(struct budget *budget, struct account *account, int64_t now)
{
	struct event event = { .type = &overhead_type,
			       .thread = &account->process->main_thread->thread,
			       .ts = account->reported_until };

	event.dur = MAX(now - event.ts, 0);
	event.values[0].u = account->unreported;
	event.values[1].u = (uint64_t)((double)account->unreported * budget->call_cost);
	if (account->unreported)
		capture_emit(budget->capture, &event);
	account->unreported = 0;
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
	capture_ask_what_was_missed(budget->capture, account->process);
}

static void on_checkpoint(void *state, int64_t now, bool last)
{
	struct budget *budget = state;
	struct account *account;

	map_for_each(account, &budget->accounts) {
		report(budget, account, now);
		look_for_hidden_call(budget, account, now);
		for (struct meter *meter = account->meters;
		     meter < account->meters + ARRAY_SIZE(account->meters); meter++) {
			if (meter->state != METER_LIVE && meter->due <= now && !last)
				review(budget, account, meter, now);
		}
	}
}

static void on_started(void *state, struct traced_process *process, struct traced_process *parent)
{
	struct budget *budget = state;
	struct account *account =
		map_obtain_id(&budget->accounts, process->image, sizeof(*account), NULL);

	*account = (struct account){ process, budget->share * CREDIT_SPAN,
				     .reported_until = capture_now(budget->capture) };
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
	struct budget *budget = state;
	int64_t cost = capture_call_cost(capture);

	if (cost < 0)
		return error_set_errno(err, (int)-cost, "cannot measure what a probe costs");
	*budget =
		(struct budget){ capture, capture->options->budget, (double)cost * PROGRAM_SHARE };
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
	.event = on_event,
	.process_started = on_started,
	.process_ended = on_ended,
	.checkpoint = on_checkpoint,
};
