/*
 * The floor that every tracer stands on: a BPF program that does nothing, attached to one place
 * in one process until a line arrives. It uses a multi-uprobe link where the kernel has them.
 *
 *   empty_probe PID FILE OFFSET entry|both
 */
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "workload.h"

/* Newer than Debian 12's kernel headers. */
#define ATTACH_UPROBE_MULTI 48

struct multi_uprobe_link {
	uint32_t program, target, attach_type, flags;
	uint64_t path, offsets, reference_offsets, cookies;
	uint32_t count, on_return, pid, padding;
};

struct place {
	pid_t pid;
	const char *path;
	uint64_t offset;
};

static int load_program(int attach_type)
{
	const struct bpf_insn return_zero[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	union bpf_attr program;

	memset(&program, 0, sizeof(program));
	program.prog_type = BPF_PROG_TYPE_KPROBE;
	program.expected_attach_type = attach_type;
	program.insns = (uintptr_t)return_zero;
	program.insn_cnt = 2;
	program.license = (uintptr_t) "Dual BSD/GPL";
	return syscall(SYS_bpf, BPF_PROG_LOAD, &program, sizeof(program));
}

static bool attach_link(const struct place *place, bool on_return)
{
	struct multi_uprobe_link link = {
		.program = load_program(ATTACH_UPROBE_MULTI),
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)place->path,
		.offsets = (uintptr_t)&place->offset,
		.count = 1,
		.on_return = on_return,
		.pid = place->pid,
	};

	return syscall(SYS_bpf, BPF_LINK_CREATE, &link, sizeof(link)) >= 0;
}

static bool attach_event(const struct place *place, bool on_return)
{
	struct perf_event_attr probe = {
		.size = sizeof(probe),
		.config = on_return,
		.uprobe_path = (uintptr_t)place->path,
		.probe_offset = place->offset,
	};
	FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
	int event;

	REQUIRE(type && fscanf(type, "%u", &probe.type) == 1);
	fclose(type);
	event = syscall(SYS_perf_event_open, &probe, place->pid, -1, -1, 0);
	return event >= 0 && ioctl(event, PERF_EVENT_IOC_SET_BPF, load_program(0)) == 0;
}

int main(int argc, char **argv)
{
	struct place place;

	REQUIRE(argc == 5);
	place = (struct place){ atoi(argv[1]), argv[2], strtoull(argv[3], NULL, 0) };
	REQUIRE(place.pid > 0);
	REQUIRE(attach_link(&place, false) || attach_event(&place, false));
	if (strcmp(argv[4], "both") == 0)
		REQUIRE(attach_link(&place, true) || attach_event(&place, true));
	pause_at("attached");
	return 0;
}
