#include "probes/costs.h"

#include <unistd.h>

#include "base/clock.h"
#include "probes/uprobes.h"
#include "target/maps.h"

#define ROUNDS 5
#define CALLS_A_ROUND 100
/* In warm traps. A loop cannot measure this, so it is fitted to a PyTorch step; see performance.md.
 */
#define COLD_TRAP 4
#define PROGRAM_SHARE 0.2 /* the programs' own work, on top of the traps */
#define LINK_SHARE 0.05	  /* each further link that a trap has to walk past */

void sidelight_probe_entry(uint64_t number);
void sidelight_probe_stepped(uint64_t number);

#define FUNCTION(name, code)                                                                       \
	__asm__(".text\n.globl " #name "\n.type " #name ", %function\n" #name ": " code "\nret\n")
#if defined(__x86_64__)
#define USUAL_START "push %rbp\npop %rbp"
#define STEPPED_START "mov %rdi, %rax"
#else
#define USUAL_START "stp x29, x30, [sp, #-16]!\nldp x29, x30, [sp], #16"
#define STEPPED_START USUAL_START
#endif
FUNCTION(sidelight_probe_me, USUAL_START);
FUNCTION(sidelight_probe_entry, USUAL_START);
FUNCTION(sidelight_probe_stepped, STEPPED_START);

struct offset_search {
	uint64_t address, offset;
};

static void find_offset(void *context, const struct mapping *mapping)
{
	struct offset_search *search = context;

	if (mapping->start <= search->address && search->address < mapping->end)
		search->offset = search->address - mapping->start + mapping->offset;
}

uint64_t own_code_offset(void (*function)(uint64_t))
{
	struct offset_search search = { (uintptr_t)function };

	maps_each(getpid(), find_offset, &search);
	return search.offset;
}

static int64_t time_calls(void (*function)(uint64_t))
{
	int64_t least = INT64_MAX;

	for (int round = 0; round < ROUNDS; round++) {
		int64_t start = clock_now();

		for (uint64_t i = 0; i < CALLS_A_ROUND; i++)
			function(i);
		least = MIN(least, (clock_now() - start) / CALLS_A_ROUND);
	}
	return least;
}

int probe_costs_measure(struct kernel *kernel, struct probe_costs *costs)
{
	const struct site sites[] = {
		{ own_code_offset(sidelight_probe_me), .cookie = COOKIE_MEASURING, .is_row = true,
		  .on_return = true },
		{ own_code_offset(sidelight_probe_entry), .is_row = true },
		{ own_code_offset(sidelight_probe_stepped), .is_row = true },
	};
	struct uprobe_target target = { .fd = open_regular("/proc/self/exe"),
					.image = (uint64_t)getpid(),
					.entry_only =
						!kernel->features.return_probes_under_seccomp };
	struct links links = { 0 };
	int rc;

	if (target.fd < 0)
		return target.fd;
	rc = uprobes_attach(kernel, &target, sites, ARRAY_SIZE(sites), &links);
	if (rc == 0) {
		int64_t stepped = time_calls(sidelight_probe_stepped);

		costs->pair = time_calls(sidelight_probe_me);
		costs->entry = time_calls(sidelight_probe_entry);
		costs->step = MAX(stepped - costs->entry, 0);
		costs->cold = COLD_TRAP * costs->entry;
	}
	closer_add(kernel->closer, &links);
	close(target.fd);
	return rc;
}

double probe_call_cost(const struct probe_costs *costs, bool paired, bool stepped, uint32_t links)
{
	double traps = (double)(paired ? costs->pair : costs->entry);

	return traps * (1 + PROGRAM_SHARE + LINK_SHARE * (MAX(links, 1) - 1)) +
	       (stepped ? (double)costs->step : 0);
}
