#include "capture/cost.h"

#include "base/clock.h"
#include "base/text.h"

/* A framework that runs for this long takes half of what a trap needs out of the CPU's caches. */
#define HALF_COLD (30 * NS_PER_US)
/* After this long, half of it has left the larger caches too, and that costs some times more. */
#define HALF_COLDER (500 * NS_PER_US)
#define COLDER_PRICE 2.5
/* In empty traps, which cost more on the same machines. */
#define SYSCALL_PRICE 0.3
#define SWITCH_PRICE 0.5
#define SAMPLE_PRICE 40 /* an interrupt, and a walk through cold Python frames */
#define SHORTEST_SPAN (200 * NS_PER_MS)
#define WORTH_MEASURING 1000 /* traps a second */

/* Of the threads of one process that have taken a trap. */
struct bill {
	pid_t pid;
	bool runs_python;
	uint64_t calls, pairs, entries, steps, syscalls, switches, samples;
	double cold_traps;
	int64_t first, last, ran;
};

struct costs {
	struct map bills; /* by image */
	struct bill *latest, dearest_ended;
	uint64_t latest_image;
};

static struct bill *bill_of(struct costs *costs, const struct traced_process *process)
{
	if (!costs->latest || costs->latest_image != process->image) {
		costs->latest =
			map_obtain_id(&costs->bills, process->image, sizeof(struct bill), NULL);
		costs->latest->pid = process->process.pid;
		costs->latest_image = process->image;
	}
	return costs->latest;
}

/* A program in C that does little between its calls keeps the caches warm. An interpreter cannot.
 */
static void note_traps(struct bill *bill, struct traced_process *process, int64_t time,
		       unsigned traps, bool are_apart)
{
	double gap = bill->calls ? (double)MAX(time - bill->last, 0) / (are_apart ? traps : 1) : 0;
	double coldness = traps * gap / (gap + HALF_COLD) +
			  (are_apart ? traps : 1) * COLDER_PRICE * gap / (gap + HALF_COLDER);

	process->cold_traps = bill->runs_python ? coldness : 0;
	bill->cold_traps += process->cold_traps;
	bill->first = bill->calls++ ? bill->first : time;
	bill->last = MAX(bill->last, time);
}

static bool on_call(void *state, struct call *call)
{
	bool paired = call->function->end != END_NONE && !(call->event.flags & EVENT_END_UNKNOWN);
	struct bill *bill;

	if ((call->event.flags & EVENT_OPEN) || call->thread->process->ended)
		return true;
	bill = bill_of(state, call->thread->process);
	call->thread->has_trapped = true;
	bill->pairs += paired;
	bill->entries += !paired;
	bill->steps += call->plan->stepped;
	note_traps(bill, call->thread->process, event_end(&call->event), 1 + paired, false);
	return true;
}

static void on_trapped(void *state, struct traced_process *process, const struct event *event,
		       enum source_id source, unsigned traps)
{
	struct bill *bill;

	if ((event->flags & EVENT_OPEN) || process->ended || !traps)
		return;
	bill = bill_of(state, process);
	bill->entries += traps;
	note_traps(bill, process, event_end(event), traps, true);
}

static void on_emitted(void *state, struct traced_thread *thread, const struct event *event)
{
	enum event_kind kind = event->type->kind;
	struct bill *bill;

	if (kind == KIND_CALL || !thread || thread->process->ended || (event->flags & EVENT_OPEN))
		return;
	thread->has_trapped |= kind == KIND_RANGE;
	if (!thread->has_trapped)
		return;
	bill = bill_of(state, thread->process);
	bill->syscalls += kind == KIND_SYSCALL;
	bill->switches += kind == KIND_SCHED;
	bill->samples += event->type->id == TYPE_WALL_SAMPLE;
	if (event->type->id == TYPE_SHORT_SYSCALLS)
		bill->syscalls += (uint64_t)event_int(event, FIELD_CALLS, 0);
	else if (event->type->id == TYPE_RUNNING)
		bill->ran += MIN(event->dur, event_end(event) - bill->first);
	else if (event->type->id == TYPE_THREAD_TIME)
		bill->ran += event_int(event, FIELD_RUNNING_NS, 0);
}

static void on_mapped(void *state, struct traced_process *process,
		      const struct traced_mapping *mapping)
{
	const char *name = path_basename(binary_path(mapping->binary));

	if (!process->ended &&
	    (text_starts_with(name, "python") || text_starts_with(name, "libpython")))
		bill_of(state, process)->runs_python = true;
}

/* Without the sched source, or for a thread that has yet to leave its CPU, there is only the span.
 */
static double time_of(const struct bill *bill)
{
	return (double)MAX(bill->ran ? bill->ran : bill->last - bill->first, SHORTEST_SPAN);
}

static double traps_a_second(const struct bill *bill)
{
	return (double)(2 * bill->pairs + bill->entries) * NS_PER_S / time_of(bill);
}

static void on_ended(void *state, struct traced_process *process, int64_t time)
{
	struct costs *costs = state;
	struct bill *bill = bill_of(costs, process);

	if (traps_a_second(bill) > traps_a_second(&costs->dearest_ended))
		costs->dearest_ended = *bill;
	map_remove(&costs->bills, bill);
	costs->latest = NULL;
}

static double price(const struct bill *bill, const struct probe_costs *prices)
{
	return (double)bill->pairs * probe_call_cost(prices, true, false, 1) +
	       (double)bill->entries * probe_call_cost(prices, false, false, 1) +
	       (double)bill->steps * (double)prices->step +
	       bill->cold_traps * (double)prices->cold +
	       ((double)bill->syscalls * SYSCALL_PRICE + (double)bill->switches * SWITCH_PRICE +
		(double)bill->samples * SAMPLE_PRICE) *
		       (double)prices->entry;
}

bool cost_estimate(const void *state, struct kernel *kernel, struct capture_cost *cost)
{
	const struct costs *costs = state;
	const struct bill *dearest = &costs->dearest_ended, *bill;
	struct probe_costs prices;
	double spent;

	map_for_each(bill, &costs->bills)
		dearest = traps_a_second(bill) > traps_a_second(dearest) ? bill : dearest;
	if (traps_a_second(dearest) < WORTH_MEASURING || probe_costs_measure(kernel, &prices) < 0)
		return false;
	spent = price(dearest, &prices);
	*cost = (struct capture_cost){
		.pid = dearest->pid,
		.added = spent / MAX(time_of(dearest) - spent, spent / 100),
		.calls_a_second = (double)dearest->calls * NS_PER_S / time_of(dearest),
		.call_ns = (int64_t)(spent / (double)dearest->calls),
	};
	return true;
}

static void free_state(void *state)
{
	map_clear(&((struct costs *)state)->bills);
}

const struct module cost_module = {
	.name = "the cost of tracing",
	.state_size = sizeof(struct costs),
	.free = free_state,
	.call = on_call,
	.emitted = on_emitted,
	.mapped = on_mapped,
	.trapped = on_trapped,
	.process_ended = on_ended,
};
