#include "kernel/features.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "target/memory.h"

int multi_uprobe_link(const struct multi_uprobe *request)
{
	struct {
		uint32_t program_fd, target_fd, attach_type, link_flags;
		uint64_t path, offsets, reference_counters, cookies;
		uint32_t count, flags, pid, padding;
	} attributes = {
		.program_fd = (uint32_t)request->program_fd,
		.attach_type = request->session ? ATTACH_UPROBE_SESSION : ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)request->path,
		.offsets = (uintptr_t)request->offsets,
		.reference_counters = (uintptr_t)request->semaphores,
		.cookies = (uintptr_t)request->cookies,
		.count = request->count,
		.flags = request->on_return,
		.pid = (uint32_t)request->pid,
	};
	int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));

	return fd < 0 ? -errno : fd;
}

/* Asks for a link on a directory. That cannot succeed; what counts is how far the kernel gets. */
static int try_link(bool session, pid_t pid)
{
	const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					    { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options,
		    .expected_attach_type = session ? ATTACH_UPROBE_SESSION : ATTACH_UPROBE_MULTI);
	const uint64_t offset = 0;
	struct multi_uprobe request = {
		.path = "/", .offsets = &offset, .count = 1, .session = session, .pid = pid
	};
	int rc;

	request.program_fd = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing,
					   ARRAY_SIZE(nothing), &options);
	if (request.program_fd < 0)
		return request.program_fd;
	rc = multi_uprobe_link(&request);
	close(request.program_fd);
	return rc;
}

#if defined(__x86_64__)
#define SYS_URETPROBE 335

enum answer {
	REACHED,
	REFUSED,
	NO_SUCH_CALL,
};

static bool kernel_has_function(const char *name)
{
	struct btf *types = btf__load_vmlinux_btf();
	bool found = types && btf__find_by_name_kind(types, name, BTF_KIND_FUNC) > 0;

	btf__free(types);
	return found;
}

static void leave_reached(int signal)
{
	_exit(REACHED);
}

/* Makes the return probes' system call in a throwaway child. It answers any other caller with
 * SIGILL. */
static enum answer try_uretprobe(bool filtered)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_URETPROBE, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { ARRAY_SIZE(rules), rules };
	pid_t child = fork();
	sigset_t none;
	int status;

	if (child == 0) {
		sigemptyset(&none);
		sigprocmask(SIG_SETMASK, &none, NULL);
		signal(SIGILL, leave_reached);
		if (filtered && (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
				 prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0))
			_exit(REFUSED);
		_exit(syscall(SYS_URETPROBE) < 0 && errno == ENOSYS ? NO_SUCH_CALL : REFUSED);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0 || !WIFEXITED(status))
		return REFUSED;
	return WEXITSTATUS(status);
}

static bool return_probes_survive_seccomp(void)
{
	if (try_uretprobe(true) == REACHED)
		return true;
	/* Under a filter of its own the tracer cannot ask, but the kernel's types tell as well. */
	if (prctl(PR_GET_SECCOMP) > 0)
		return !kernel_has_function("__x64_sys_uretprobe") &&
		       !kernel_has_function("__ia32_sys_uretprobe");
	return try_uretprobe(false) == NO_SUCH_CALL;
}
#else
static bool return_probes_survive_seccomp(void)
{
	return true;
}
#endif

/* This cannot be tried. Should an older kernel do it too, its skipped runs are still counted. */
static bool preempts_tracepoints(void)
{
	struct utsname system;

	return uname(&system) == 0 && strtol(system.release, NULL, 10) >= 7 &&
	       strstr(system.version, "PREEMPT");
}

/* Not every kernel obeys, and the mode can be changed later. So this only saves the spares. */
static bool booted_without_preemption(void)
{
	struct buffer line = { 0 };
	bool without = read_small_file(&line, 8192, "/proc/cmdline") == 0 &&
		       (strstr(buffer_text(&line), "preempt=none") ||
			strstr(buffer_text(&line), "preempt=voluntary"));

	buffer_free(&line);
	return without;
}

static bool enabled(const char *name)
{
	const char *list = getenv("SIDELIGHT_DISABLE");

	return !list || !strstr(list, name);
}

struct features features_detect(void)
{
	struct features features = {
		.perf_uprobe = access("/sys/bus/event_source/devices/uprobe/type", R_OK) == 0,
		.return_probes = enabled("return-probes"),
		.return_probes_under_seccomp = return_probes_survive_seccomp(),
		.task_filter = enabled("task-filter"),
		.preemptible_tracepoints = preempts_tracepoints(),
	};

	features.spare_programs = features.preemptible_tracepoints && enabled("spare-programs") &&
				  !booted_without_preemption();
	features.multi_uprobe = enabled("multi-uprobe") && try_link(false, 0) == -EBADF;
	/* The change that mended the pid filter also began to refuse a negative pid outright. */
	features.multi_uprobe_pid = features.multi_uprobe && try_link(false, -1) == -EINVAL;
	features.session_uprobe =
		features.multi_uprobe_pid && enabled("session") && try_link(true, 0) == -EBADF;
	return features;
}
