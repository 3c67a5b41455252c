"""What `report` makes of the kernels in an imported file."""

import random
import sqlite3

import pytest

from support import browser, sidelight
from support.injection import problems, report, verdict
from support.profiles import LAUNCH, LOADER, Profile, data_parallel, imported, nsys_export
from support.synthetic import MS, US

SEND_RECEIVE = "ncclDevKernel_SendRecv(ncclDevKernelArgsStorage<4096ul>)"


def test_a_gpus_time_divides_into_computing_exposed_communication_copies_and_idle(out):
    profile = Profile(rank=0, world_size=1).kernel(0, 10 * MS, 30 * MS)
    profile.kernel(MS, 20 * MS, 10 * MS, stream=8).collective(2 * MS, 25 * MS, 35 * MS)
    profile.call("cudaMemcpyAsync", 3 * MS, US).ran("gpu_memcpy", "Memcpy DtoD", 55 * MS, 15 * MS)
    profile.kernel(4 * MS, 100 * MS, 10 * MS)
    [job] = report(imported(out, profile).path)["jobs"]
    [gpu] = job["gpus"]
    parts = ["span", "computing", "communication", "hidden_communication", "copying", "idle"]
    assert [gpu[f"{part}_ns"] // MS for part in parts] == [100, 40, 20, 15, 10, 30]
    assert [(idle["part"], idle["idle_ns"]) for idle in job["gpu_idle"]] == [("queued", 30 * MS)]


def starved(steps, name="augment"):
    """In each step of 100 ms, the GPU computes for 40 and the host loads for 50."""
    profile = Profile()
    for step in range(steps):
        start = step * 100 * MS
        profile.step(step, start, 100 * MS).range(LOADER, start, 50 * MS)
        profile.range(name.format(step), start + 50 * MS, 10 * MS)
        profile.kernel(start + 60 * MS - 10 * US, start + 60 * MS, 40 * MS)
        profile.call("cudaDeviceSynchronize", start + 60 * MS, 40 * MS)
    return profile


@pytest.mark.parametrize("steps", [3, 70_000])
def test_idle_gaps_go_to_what_the_host_did_in_them(out, steps):
    result = report(imported(out, starved(steps)).path)
    [job] = result["jobs"]
    assert [(idle["part"], idle["range"], idle["idle_ns"]) for idle in job["gpu_idle"]] == [
        ("dataloader", LOADER, (steps - 1) * 50 * MS),
        ("other", "augment", (steps - 1) * 10 * MS),
    ]
    assert job["bound"] == "input"
    assert verdict(result["findings"])[:2] == ("bottleneck", "dataloader")


def test_a_gpu_that_idles_with_work_in_its_queue_is_not_held_up_by_its_host(out):
    """Real timing: some releases of CUPTI leave out the kernels of a graph."""
    profile = Profile()
    for step in range(6):
        start = step * 100 * MS
        profile.step(step, start, 100 * MS).kernel(start, start + 20 * US, 10 * MS)
        profile.call("cudaGraphLaunch", start + MS, LAUNCH)
        profile.kernel(start + 2 * MS, start + 90 * MS, 9 * MS)
        profile.call("cudaDeviceSynchronize", start + 3 * MS, 96 * MS)
    [job] = report(imported(out, profile).path)["jobs"]
    assert job["gpu_idle"][0]["part"] == "queued" and job["bound"] == "gpu"


def test_idle_time_is_not_called_queued_in_a_file_without_launches(out):
    profile = Profile().range("load", 0, 90 * MS)
    profile.ran("kernel", "a", 0, MS).ran("kernel", "a", 89 * MS, MS)
    [job] = report(imported(out, profile).path)["jobs"]
    assert [idle["range"] for idle in job["gpu_idle"]] == ["load"] and job["bound"] == "host"


def test_a_graph_that_nsys_timed_as_a_whole_computes_and_is_no_kernel(out, tmp_path):
    path = nsys_export(tmp_path / "a.sqlite", pids=[41], steps=1)
    database = sqlite3.connect(path)
    graph = 20 * MS, 100 * MS, 0, 1, 7, 99, 1 << 48 | 41 << 24
    database.execute("INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (?,?,?,?,?,?,?)", graph)
    database.commit()
    database.close()
    trace = imported(out, path)
    [gpu] = report(out)["jobs"][0]["gpus"]
    assert (gpu["kernels"], gpu["computing_ns"]) == (2, 80 * MS + 500 * US)
    assert "--cuda-graph-trace=node" in trace.stderr
    assert len(trace.stats("cuda_gpu_kern_sum")) == len(trace.stats("cuda_gpu_mem_time_sum")) == 2
    assert trace.stats("cuda_gpu_trace")[-1]["Name"] == "[CUDA graph]"
    sidelight("export", "-t", "sqlite", "-o", tmp_path / "b.sqlite", out)
    [again] = report(imported(out, tmp_path / "b.sqlite").path)["jobs"][0]["gpus"]
    assert again["computing_ns"] == gpu["computing_ns"]


@pytest.mark.parametrize(("pause", "gain"), [(100 * US, None), (1500 * US, 30)])
def test_frequent_waits_cost_only_the_idle_time_after_them(out, pause, gain):
    profile = Profile()
    for step in range(6):
        profile.step(step, step * 100 * MS, 100 * MS)
        for start in range(step * 100 * MS, (step + 1) * 100 * MS, 5 * MS):
            profile.kernel(start + pause - 20 * US, start + pause, 5 * MS - pause)
            profile.call("cudaStreamSynchronize", start + pause, 5 * MS - pause)
    found = [(each["rule"], each["gain_percent"]) for each in problems(imported(out, profile).path)]
    assert found == ([("sync_heavy", gain)] if gain else [])


def test_a_loader_costs_nothing_while_the_gpu_works_through_its_queue(out):
    profile = Profile()
    for step in range(6):
        start = step * 100 * MS
        profile.step(step, start, 100 * MS).range(LOADER, start, 60 * MS)
        profile.kernel(start + 70 * MS, start + 150 * MS, 100 * MS)
    assert not problems(imported(out, profile).path)


def test_ranges_that_differ_only_in_a_number_share_a_row(out):
    [job] = report(imported(out, starved(6, "augment2d batch {}")).path)["jobs"]
    assert [idle["range"] for idle in job["gpu_idle"]] == [LOADER, "augment2d batch N"]


def test_the_text_and_the_page_show_the_gpu_and_keep_a_name_as_text(out):
    name = "<img src=x onerror=alert(1)>"
    page = out.with_suffix(".html")
    text = sidelight("report", "--html", page, imported(out, starved(6, name)).path).stdout
    assert "44.4%" in text and f"in {name}" in text and "which kernels ran" not in text
    images, shown = browser.evaluate(
        page, 'return [all("img").length, all("main")[0].textContent];'
    )
    assert not images and "44.4%" in shown and name in shown


def test_a_copy_that_takes_its_own_time_does_not_show_a_busy_gpu(out):
    """Real timing: a large pageable copy blocks for as long as a launch on a full queue does."""
    profile = Profile()
    for step in range(6):
        start = step * 100 * MS
        profile.step(step, start, 100 * MS).range(LOADER, start, 50 * MS)
        profile.call("cudaMemcpyAsync", start + 50 * MS, 2 * MS)
        profile.call("cudaStreamSynchronize", start + 52 * MS, 10 * US)
        for launch in range(600):
            profile.call("cudaLaunchKernel", start + 53 * MS + launch * 75 * US, 5 * US)
    assert verdict(problems(imported(out, profile).path))[:2] == ("bottleneck", "dataloader")


def test_ranks_that_are_alike_are_healthy(out):
    chance = random.Random(1)
    times = [[round(chance.gauss(100, 2) * MS) for _ in range(8)] for _ in range(4)]
    result = report(imported(out, *data_parallel(lambda rank, step: times[rank][step])).path)
    assert (result["verdict"], result["jobs"][0]["bound"]) == ("healthy", "gpu")


@pytest.mark.parametrize("steps", [1, 8])
def test_the_rank_whose_kernels_are_slower_is_named(out, steps):
    profiles = data_parallel(lambda rank, step: (130 if rank == 2 else 100) * MS, steps)
    result = report(imported(out, *profiles).path)
    [found] = result["findings"]
    assert verdict([found]) == ("straggler", "slow_gpu", 2)
    assert (found["evidence"]["kernels_slower_percent"], found["gain_ns"]) == (30, 30 * MS)
    assert [gpu["kernel_time_ratio"] for gpu in result["jobs"][0]["gpus"]] == [1, 1, 1.3, 1]


@pytest.mark.parametrize("slow", [2, None])
def test_the_rank_whose_copies_are_slower_is_named(out, slow):
    profiles = [Profile(100 + rank, rank, 4, device=rank) for rank in range(4)]
    for step in range(6):
        start = step * 100 * MS
        for rank, profile in enumerate(profiles):
            copying = 50 * MS if slow in (rank, None) else 5 * MS
            profile.step(step, start, 100 * MS).call("cudaMemcpyAsync", start, LAUNCH)
            profile.ran("gpu_memcpy", "Memcpy HtoD", start + MS, copying)
            profile.kernel(start + 20 * US, start + MS + copying, 45 * MS)
            profile.collective(start + 40 * US, start + 46 * MS + copying, 53 * MS - copying)
            profile.call("cudaStreamSynchronize", start + MS, 98 * MS)
    found = [(each["cause"], each["rank"]) for each in problems(imported(out, *profiles).path)]
    assert found == ([("slow_copies", slow)] if slow else [])


def test_a_late_rank_is_given_the_range_in_which_its_gpu_idles(out):
    profiles = data_parallel(lambda rank, step: 40 * MS, host=lambda rank, _: 30 * MS * (rank == 1))
    for event in profiles[1].ranges:
        event["name"] = event["name"].replace(LOADER, "tokenize")
    [found] = problems(imported(out, *profiles).path)
    assert found["rank"] == 1 and "its host is in tokenize" in found["summary"]


def test_work_that_falls_on_another_rank_in_each_step_is_uneven(out):
    profiles = data_parallel(lambda rank, step: (180 if rank == step % 4 else 100) * MS)
    [found] = problems(imported(out, *profiles).path)
    assert verdict([found]) == ("straggler", "uneven_work", None)
    assert (found["evidence"]["ranks"], found["gain_ns"]) == ("0-3", 60 * MS)


def test_a_longer_stage_is_no_slow_gpu(out):
    profiles = [Profile(100 + rank, rank, 4) for rank in range(4)]
    for rank, profile in enumerate(profiles):
        is_last, length = rank >= 2, 90 * MS if rank >= 2 else 50 * MS
        for start in range(0, 800 * MS, 100 * MS):
            profile.step(start // MS, start, 100 * MS).kernel(start + 10 * US, start + MS, length)
            for place, operation in enumerate(["recv", "send"] if is_last else ["send", "recv"]):
                begin, each = start + MS + length, (98 * MS - length) // 2
                launched = start + (100 + 50 * place) * US
                profile.collective(launched, begin + place * each, each, operation, SEND_RECEIVE)
            profile.call("cudaDeviceSynchronize", start + MS, 98 * MS)
    [found] = problems(imported(out, *profiles).path)
    assert verdict([found])[:2] == ("straggler", "stage")
    assert found["evidence"]["ranks"] == "2-3"


@pytest.mark.parametrize("steps", [2, 8])
def test_a_late_host_is_named_even_in_a_few_steps(out, steps):
    late = data_parallel(
        lambda rank, step: 50 * MS, steps, lambda rank, step: 40 * MS * (rank == 1)
    )
    [found] = problems(imported(out, *late).path)
    assert verdict([found]) == ("straggler", "dataloader", 1)


def test_a_few_steps_in_which_different_ranks_are_late_name_nobody(out):
    late = data_parallel(lambda rank, step: 50 * MS, 3, lambda rank, step: 40 * MS * (rank == step))
    result = report(imported(out, *late).path)
    assert result["verdict"] == "cannot_judge"


def test_the_first_of_the_chosen_steps_is_no_start_up(out):
    trace = imported(out, starved(8))
    text = sidelight("report", "--steps", "3-5", trace.path).stdout
    assert "100% of the 300.0 ms that were seen" in text and "start-up" not in text
