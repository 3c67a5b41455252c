"""BPF programs can be preempted, and then share their CPU's memory with the next thread."""

from support.bpf_elf import built_objects, compile_object

TAIL_CALL = 12
# Kinds of program that cannot meet a second run of themselves on a per-CPU stack, and why.
SAFE_KINDS = {
    "tp_btf": "the kernel skips a run while another is under way on that CPU",
    "raw_tp": "the same",
    "perf_event": "it runs with preemption off, and never inside another",
    "iter": "it always has the task's stack",
}
PER_CPU_MAP_TYPES = {5, 6, 10, 21}
PER_CPU_MAPS = {
    "lost": "it is only added to, atomically",
    "pileups": "it is added to atomically, or else written only while the scheduler switches",
    "last_kill": "its users run under spinlocks",
    "timer_works": "only perf_event programs use it",
    "wall_scratch": "a timer and the scheduler's switch use it, and both run with interrupts off",
}


def unprotected(bpf):
    """The programs that may be given a per-CPU stack and then be preempted."""
    return [
        program.name
        for program in bpf.programs
        if program.section.split("/")[0] not in SAFE_KINDS
        and not any(instruction.helper == TAIL_CALL for instruction in program.code)
    ]


def per_cpu_maps(bpf):
    for variable in bpf.types.values():
        members = bpf.plain(variable["type_id"]).get("members") if variable["kind"] == "VAR" else []
        for member in members or []:
            pointee = bpf.plain(bpf.plain(member["type_id"]).get("type_id"))
            if member["name"] == "type" and pointee.get("nr_elems") in PER_CPU_MAP_TYPES:
                yield variable["name"]


def test_every_program_that_can_be_preempted_keeps_its_tasks_stack():
    found = [name for bpf in built_objects() for name in unprotected(bpf)]
    assert not found, "define these with UPROBE_PROGRAM, from bpf/uprobe_program.h"


def test_the_check_finds_a_plain_uprobe_program(tmp_path):
    source = '__attribute__((section("uprobe"))) int plain(void *regs) { return 0; }'
    assert unprotected(compile_object(tmp_path, source)) == ["plain"]


def test_every_per_cpu_map_has_a_reason_to_be_safe():
    assert {name for bpf in built_objects() for name in per_cpu_maps(bpf)} == set(PER_CPU_MAPS)
