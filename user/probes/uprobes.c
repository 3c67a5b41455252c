#include "probes/uprobes.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>

/* The probes that one program has at one end of their functions. */
struct probe_run {
	struct uprobe_program program;
	bool on_return;
	VEC(uint64_t) offsets, semaphores, cookies;
};

struct probe_runs {
	struct probe_run *items;
	size_t count, capacity;
};

static struct probe_run *run_of(struct probe_runs *runs, struct uprobe_program program,
				bool on_return)
{
	struct probe_run *added;

	vec_for_each(run, runs) {
		if (run->program.multi == program.multi && run->on_return == on_return)
			return run;
	}
	added = vec_add(runs);
	*added = (struct probe_run){ program, on_return };
	return added;
}

static void add_probe(struct probe_run *run, const struct site *site, uint64_t cookie)
{
	*vec_add(&run->offsets) = site->offset;
	*vec_add(&run->semaphores) = site->semaphore;
	*vec_add(&run->cookies) = cookie;
}

static int attach_multi(const struct probe_run *run, const char *path, pid_t pid,
			struct links *links)
{
	const struct multi_uprobe request = {
		.program_fd = bpf_program__fd(run->program.multi),
		.path = path,
		.offsets = run->offsets.items,
		.semaphores = run->semaphores.items,
		.cookies = run->cookies.items,
		.count = (uint32_t)run->offsets.count,
		.on_return = run->on_return,
		.session = (int)bpf_program__expected_attach_type(run->program.multi) ==
			   ATTACH_UPROBE_SESSION,
		.pid = pid,
	};
	int fd = multi_uprobe_link(&request);

	if (fd >= 0)
		*vec_add(links) = (struct link){ .fd = fd };
	return MIN(fd, 0);
}

static int attach_singly(const struct probe_run *run, const char *path,
			 const struct uprobe_target *target, struct links *links)
{
	for (size_t i = 0; i < run->offsets.count; i++) {
		LIBBPF_OPTS(bpf_uprobe_opts, options, .ref_ctr_offset = run->semaphores.items[i],
			    .bpf_cookie = run->cookies.items[i], .retprobe = run->on_return);
		struct bpf_link *link;

		if (target->give_up && target->give_up(target->context))
			return -ECANCELED;
		link = bpf_program__attach_uprobe_opts(
			run->program.single, target->image ? (pid_t)IMAGE_PID(target->image) : -1,
			path, run->offsets.items[i], &options);
		if (!link)
			return -errno;
		*vec_add(links) = (struct link){ .object = link, .is_perf_uprobe = true };
	}
	return 0;
}

static int attach_run(const struct kernel *kernel, const struct uprobe_target *target,
		      const struct probe_run *run, struct links *links)
{
	char path[32];

	if (!run->offsets.count)
		return 0;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", target->fd);
	if (target->image ? kernel->features.multi_uprobe_pid : kernel->features.multi_uprobe)
		return attach_multi(run, path, (pid_t)IMAGE_PID(target->image), links);
	/* libbpf would fall back on tracefs, whose probes outlive a tracer that is killed. */
	return kernel->features.perf_uprobe ? attach_singly(run, path, target, links) : -EOPNOTSUPP;
}

int uprobes_attach(const struct kernel *kernel, const struct uprobe_target *target,
		   const struct site *sites, size_t count, struct links *links)
{
	uint64_t owner = COOKIE_OWNER(target->image, target->serial);
	struct probe_runs runs = { 0 };
	int rc = 0;

	/* Returns first, so that no call is seen to begin whose end cannot be. */
	run_of(&runs, kernel->leave, true);
	for (const struct site *site = sites; site < sites + count; site++) {
		uint64_t cookie = owner | site->cookie;
		bool unpaired = site->on_return && target->entry_only;

		if (site->is_row && kernel->features.session_uprobe) {
			add_probe(run_of(&runs, kernel->session, false), site,
				  cookie | (unpaired ? COOKIE_UNPAIRED : 0));
			continue;
		}
		if (site->on_return && !unpaired)
			add_probe(run_of(&runs, site->is_row ? kernel->leave : site->program, true),
				  site, cookie);
		if (site->is_row)
			add_probe(run_of(&runs, kernel->enter, false), site,
				  cookie | (unpaired ? COOKIE_UNPAIRED : 0));
		else if (!site->on_return)
			add_probe(run_of(&runs, site->program, false), site, cookie);
	}
	closer_hold_perf_uprobes(kernel->closer, true);
	vec_for_each(run, &runs) {
		if (rc == 0)
			rc = attach_run(kernel, target, run, links);
		vec_free(&run->offsets);
		vec_free(&run->semaphores);
		vec_free(&run->cookies);
	}
	closer_hold_perf_uprobes(kernel->closer, false);
	vec_free(&runs);
	return rc;
}
