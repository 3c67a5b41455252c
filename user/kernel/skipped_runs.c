#include "kernel/skipped_runs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

/* Ends of system calls that every copy missed, for any process of the machine. */
struct misses {
	uint64_t entries, exits;
	bool traces_syscalls;
	enum source_id source; /* that traces them */
};

void skipped_runs_watch(struct skipped_runs *runs, struct watched_program program)
{
	pthread_mutex_lock(&runs->lock);
	*vec_add(&runs->programs) = program;
	pthread_mutex_unlock(&runs->lock);
}

static uint64_t times_skipped(const struct watched_program *program, int copy)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);

	if (bpf_obj_get_info_by_fd(program->fds[copy], &info, &size) < 0)
		return program->skipped[copy];
	return info.recursion_misses;
}

/*
 * An event is missed only if every copy is skipped, so the copy skipped least gives a bound. The
 * counts go on while they are read. So that no event falls between two bounds, the earlier copies
 * are read on both sides of the last one.
 */
static uint64_t newly_missed(struct watched_program *program)
{
	int last = program->copies - 1;
	uint64_t next[TRACEPOINT_COPIES], least = UINT64_MAX;

	for (int copy = 0; copy <= last; copy++)
		next[copy] = times_skipped(program, copy);
	for (int copy = 0; copy <= last; copy++) {
		uint64_t now = copy == last ? next[last] : times_skipped(program, copy);

		least = MIN(least, now - program->skipped[copy]);
		program->skipped[copy] = next[copy];
	}
	return least;
}

/* Other missed events go straight to `lost`. */
static struct misses read_misses(struct skipped_runs *runs, uint64_t lost[SOURCE_COUNT])
{
	struct misses misses = { 0 };

	pthread_mutex_lock(&runs->lock);
	vec_for_each(program, &runs->programs) {
		uint64_t missed = newly_missed(program);

		switch (program->role) {
		case TRACEPOINT_EVENT:
			lost[program->source] += missed;
			break;
		case TRACEPOINT_HINT:
			break;
		case TRACEPOINT_SYSCALL_ENTRY:
			misses.entries = missed;
			misses.traces_syscalls = true;
			misses.source = program->source;
			break;
		case TRACEPOINT_SYSCALL_EXIT:
			misses.exits = missed;
			break;
		}
	}
	pthread_mutex_unlock(&runs->lock);
	return misses;
}

static struct pileup all_pileups(int fd)
{
	int cpus = MAX(libbpf_num_possible_cpus(), 1);
	struct pileup *each = xcalloc((size_t)cpus, sizeof(*each)), sum = { 0 };
	uint32_t zero = 0;

	bpf_map_lookup_elem(fd, &zero, each);
	for (int cpu = 0; cpu < cpus; cpu++) {
		sum.switches += each[cpu].switches;
		sum.broken_syscalls += each[cpu].broken_syscalls;
		for (int level = 0; level < PILEUP_LEVELS; level++) {
			sum.turns_begun[level] += each[cpu].turns_begun[level];
			sum.turns_ended[level] += each[cpu].turns_ended[level];
		}
	}
	free(each);
	return sum;
}

/*
 * A missed exit may have been that of an mmap() of code. It counts as one lost event of
 * SOURCE_PROCESS, which makes the capture look at every process and its code again.
 */
static uint64_t lost_mappings(const struct misses *misses)
{
	return misses->exits > 0;
}

static void count_every_miss(struct skipped_runs *runs, uint64_t lost[SOURCE_COUNT])
{
	struct misses misses = read_misses(runs, lost);

	lost[SOURCE_PROCESS] += lost_mappings(&misses);
	runs->hidden_mappings += lost_mappings(&misses);
	if (misses.traces_syscalls)
		lost[misses.source] += misses.entries + misses.exits;
}

/* The pileups are read on both sides of the misses, so that none comes without its turn. */
static void count_in_pileups(struct skipped_runs *runs, uint64_t lost[SOURCE_COUNT])
{
	struct pileup before = all_pileups(runs->pileups_fd);
	struct misses misses = read_misses(runs, lost);
	struct pileup after = all_pileups(runs->pileups_fd);

	lost[misses.source] += before.broken_syscalls - runs->counted.broken_syscalls;
	if (after.turns_begun[PILEUP_ONE_END] != runs->counted.turns_ended[PILEUP_ONE_END])
		lost[SOURCE_PROCESS] += lost_mappings(&misses);
	if (after.turns_begun[PILEUP_BOTH_ENDS] != runs->counted.turns_ended[PILEUP_BOTH_ENDS])
		lost[misses.source] += MIN(misses.entries, misses.exits);
	if (after.switches != runs->counted.switches)
		runs->hidden_mappings += lost_mappings(&misses);
	runs->counted = before;
}

void skipped_runs_count(struct skipped_runs *runs, uint64_t lost[SOURCE_COUNT])
{
	if (runs->pileups_fd < 0)
		count_every_miss(runs, lost);
	else
		count_in_pileups(runs, lost);
}

void skipped_runs_free(struct skipped_runs *runs)
{
	vec_free(&runs->programs);
}
