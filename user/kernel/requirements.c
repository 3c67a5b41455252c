#include "kernel/requirements.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "kernel/descriptors.h"
#include "target/memory.h"

#define HOST_PID_NAMESPACE 0xeffffffcU
#define ON_THE_HOST                                                                                \
	"Run Sidelight on the host, which sees into containers, or start the container with --privileged."

static bool file_holds(const char *path, const char *text)
{
	struct buffer contents = { 0 };
	bool found = read_small_file(&contents, 4096, "%s", path) == 0 &&
		     strstr(buffer_text(&contents), text);

	buffer_free(&contents);
	return found;
}

static bool capable(int capability)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[2];

	return syscall(SYS_capget, &header, sets) == 0 &&
	       (sets[capability / 32].effective >> capability % 32 & 1);
}

static bool in_container(void)
{
	return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0 ||
	       getenv("KUBERNETES_SERVICE_HOST") || getenv("APPTAINER_NAME") || getenv("container");
}

static void found(struct requirement *check, bool unmet, const char *detail, const char *otherwise)
{
	check->unmet = unmet;
	text_copy(check->detail, sizeof(check->detail), unmet ? detail : otherwise);
}

static void check_capabilities(struct requirement *check)
{
	bool bpf = capable(CAP_BPF) || capable(CAP_SYS_ADMIN);
	bool perfmon = capable(CAP_PERFMON) || capable(CAP_SYS_ADMIN);
	char detail[128];

	snprintf(detail, sizeof(detail), "this %s lacks %s%s%s",
		 geteuid() == 0 && in_container() ? "container" : "process", bpf ? "" : "CAP_BPF",
		 bpf || perfmon ? "" : " and ", perfmon ? "" : "CAP_PERFMON");
	found(check, !bpf || !perfmon, detail, "CAP_BPF and CAP_PERFMON are held");
	check->fix = geteuid() == 0 ? ON_THE_HOST : "Run it with sudo.";
}

/* It raises the limit, and comes before the checks that read files. */
static void check_descriptors(struct requirement *check)
{
	uint64_t limit = descriptors_raise_limit(), needed = descriptors_needed();
	uint64_t left = descriptors_free(needed);
	char detail[160], otherwise[64];

	snprintf(detail, sizeof(detail),
		 "too few file descriptors: the limit of %" PRIu64 " open files leaves %" PRIu64
		 ", and tracing needs at least %" PRIu64,
		 limit, left, needed);
	snprintf(otherwise, sizeof(otherwise), "up to %" PRIu64 " open files", limit);
	found(check, left < needed, detail, otherwise);
	check->fix =
		"Raise the hard limit with 'ulimit -n 65536', or with LimitNOFILE= in a systemd unit.";
}

static void check_user_namespace(struct requirement *check)
{
	found(check,
	      access("/proc/self/uid_map", F_OK) == 0 &&
		      !file_holds("/proc/self/uid_map", "4294967295"),
	      "this is a user namespace, as in a rootless container, whose capabilities do not count for BPF",
	      "the host's");
	check->fix = "Run Sidelight as root on the host, which sees into containers.";
}

static void check_btf(struct requirement *check)
{
	found(check, access("/sys/kernel/btf/vmlinux", R_OK) != 0,
	      "the kernel's BTF, /sys/kernel/btf/vmlinux, is missing", "/sys/kernel/btf/vmlinux");
	check->fix =
		"Mount sysfs at /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF, as all major distributions' are.";
}

static void check_proc(struct requirement *check)
{
	char link[16] = "";
	int64_t pid = 0;

	if (readlink("/proc/self", link, sizeof(link) - 1) > 0)
		parse_integer(link, 1, INT32_MAX, &pid);
	found(check, pid != getpid(), "/proc is missing, or belongs to another PID namespace",
	      "mounted for this PID namespace");
	check->fix = "Mount it: mount -t proc proc /proc, or unshare --mount-proc.";
}

static void check_lockdown(struct requirement *check)
{
	found(check, file_holds("/sys/kernel/security/lockdown", "[confidentiality]"),
	      "kernel lockdown is in confidentiality mode, which forbids tracing",
	      "allows tracing");
	check->fix = "Boot with lockdown=integrity.";
}

static void check_other_processes(struct requirement *check)
{
	bool files = capable(CAP_DAC_READ_SEARCH) || capable(CAP_DAC_OVERRIDE);
	bool mappings = capable(CAP_CHECKPOINT_RESTORE) || capable(CAP_SYS_ADMIN);
	char detail[160];

	snprintf(detail, sizeof(detail),
		 "other users' libraries may be out of reach, for lack of%s%s%s",
		 capable(CAP_SYS_PTRACE) ? "" : " CAP_SYS_PTRACE",
		 mappings ? "" : " CAP_CHECKPOINT_RESTORE", files ? "" : " CAP_DAC_READ_SEARCH");
	found(check, !capable(CAP_SYS_PTRACE) || !mappings || !files, detail,
	      "their libraries can be read");
	check->fix = "Grant that, or run it as root with all capabilities.";
}

static void check_selinux(struct requirement *check)
{
	found(check,
	      file_holds("/sys/fs/selinux/enforce", "1") &&
		      !file_holds("/proc/self/attr/current", "unconfined") &&
		      !file_holds("/proc/self/attr/current", ":spc_t:"),
	      "SELinux is enforcing and confines this process", "does not confine this process");
	check->fix =
		"See 'ausearch -m avc -ts recent'; start a container with --security-opt label=disable.";
}

static void check_seccomp(struct requirement *check)
{
	found(check, prctl(PR_GET_SECCOMP) > 0,
	      "a seccomp filter is active, and may block bpf() and perf_event_open()", "no filter");
	check->fix =
		"Start the container with --security-opt seccomp=unconfined, or run Sidelight on the host.";
}

static void check_paranoid(struct requirement *check)
{
	const char *path = "/proc/sys/kernel/perf_event_paranoid";

	found(check,
	      !capable(CAP_SYS_ADMIN) && !file_holds(path, "-") &&
		      (file_holds(path, "3") || file_holds(path, "4")),
	      "perf_event_paranoid is above 2, where perf events need CAP_SYS_ADMIN",
	      "does not restrict this process");
	check->fix = "Grant CAP_SYS_ADMIN, or run it as root.";
}

static void check_container(struct requirement *check)
{
	struct stat namespace;

	found(check,
	      stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino != HOST_PID_NAMESPACE,
	      "this is a container: only the processes of its PID namespace can be traced",
	      "all of the host's processes are in sight");
	check->fix = "To see other containers' jobs, run Sidelight on the host or add --pid=host.";
}

static const struct {
	const char *name;
	bool fatal;
	void (*check)(struct requirement *check);
} table[REQUIREMENT_COUNT] = {
	{ "capabilities", true, check_capabilities },
	{ "descriptors", true, check_descriptors },
	{ "user_namespace", true, check_user_namespace },
	{ "btf", true, check_btf },
	{ "proc", true, check_proc },
	{ "lockdown", true, check_lockdown },
	{ "selinux", false, check_selinux },
	{ "seccomp", false, check_seccomp },
	{ "perf_event_paranoid", false, check_paranoid },
	{ "other_processes", false, check_other_processes },
	{ "container", false, check_container },
};

void requirements_check(struct requirement checks[REQUIREMENT_COUNT])
{
	for (size_t i = 0; i < REQUIREMENT_COUNT; i++) {
		checks[i] = (struct requirement){ .name = table[i].name, .fatal = table[i].fatal };
		table[i].check(&checks[i]);
	}
}

int requirements_enforce(struct error *err)
{
	struct requirement checks[REQUIREMENT_COUNT];

	requirements_check(checks);
	for (size_t i = 0; i < REQUIREMENT_COUNT; i++) {
		if (checks[i].unmet && checks[i].fatal)
			return error_set(err, EPERM, "cannot load BPF programs: %s.\n%s",
					 checks[i].detail, checks[i].fix);
	}
	return 0;
}

void requirements_advise(struct error *err)
{
	struct requirement checks[REQUIREMENT_COUNT];
	bool any = false;

	requirements_check(checks);
	for (size_t i = 0; i < REQUIREMENT_COUNT; i++) {
		if (checks[i].unmet && checks[i].fix != checks[REQUIREMENT_COUNT - 1].fix) {
			error_advise(err, "A likely cause: %s.\n%s", checks[i].detail,
				     checks[i].fix);
			any = true;
		}
	}
	if (!any)
		error_advise(
			err,
			"Sidelight needs Linux 5.15 or RHEL 9.2, or later. SIDELIGHT_DEBUG=1 shows the kernel's reasons.");
}
