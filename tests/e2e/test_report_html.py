"""The report's page, in a real browser that has no network."""

import pytest

from support import browser, injection, sidelight
from support.synthetic import MS, OPEN, S, Script
from support.training import hang, host_counter, job_on_gpus

pytestmark = pytest.mark.full


def test_one_late_rank_among_1024_stands_out(tmp_path):
    injection.write_cluster(tmp_path, 128, 40, 2, straggler=613)
    page = tmp_path / "report.html"
    sidelight("report", "--html", page, tmp_path)
    seen = browser.evaluate(
        page,
        """
        const canvas = all("[data-section=heatmap] canvas")[0];
        const column = canvas.getContext("2d").getImageData(canvas.width - 9, 6, 1, 384).data;
        const hotRows = [...Array(128).keys()].filter((row) => column[(row * 3 + 1) * 4 + 3] > 100);
        const first = () => texts("[data-section=steps] td")[0];
        const firsts = [first()];
        for (const _ of [1, 2]) {
            all("[data-section=steps] th")[0].click();
            firsts.push(first());
        }
        return {
            sections: all("section").map((section) => section.dataset.section),
            finding: texts(".finding summary")[0], charts: texts(".charts h3"), hotRows, firsts,
            rows: all("[data-section=steps] tbody tr").length,
            flame: texts("[data-section=flames] option:checked"),
            slowFrom: report.jobs[0].turns.find(([, , , , isSlow]) => isSlow)[0],
            height: document.body.scrollHeight,
            tallest: largest(all("section").map((s) => s.offsetHeight)),
            requests: performance.getEntriesByType("resource"),
        };
        """,
    )
    sections = ["findings", "turns", "heatmap", "steps", "lines", "flames", "charts", "not-covered"]
    assert seen["sections"] == sections
    assert (seen["flame"], seen["slowFrom"]) == (["rank 613"], 10)
    assert "rank 613 arrives" in seen["finding"]
    assert seen["hotRows"] == [613 // 8]
    assert (seen["rows"], seen["firsts"]) == (1024, ["613", "0", "1023"])
    assert seen["charts"] == ["NIC sent (Gbit/s)", "GPU utilization (%)", "GPU temperature (°C)"]
    assert seen["tallest"] < 500 and seen["height"] < 3000
    assert seen["requests"] == []


def test_stacks_are_grouped_and_names_stay_text(out):
    name = "</script><img src=x onerror=\"document.title='ran'\">{{data}}<!--"
    script = Script(host=name)
    for rank in range(4):
        script.process(100 + rank, rank, job=name)
        script.call("cudaLaunchKernel", 0, MS, "launch")
        stack = [("load" if rank == 2 else name, "train.py", 7)]
        if rank == 2:
            script.syscall("read", S, 60 * S, flags=OPEN, path=f"/{name}", stack=stack)
        else:
            script.call("cudaDeviceSynchronize", S, 60 * S, "sync", flags=OPEN, stack=stack)
    page = out.with_name("report.html")
    sidelight("report", "--html", page, script.write(out).path)
    seen = browser.evaluate(
        page,
        """return [document.title, all("img").length, texts(".finding > summary")[0],
                   texts("[data-section=stacks] summary"), texts("[data-section=stacks] pre")]""",
    )
    assert seen[:2] == ["Sidelight report", 0]
    assert f"in read of /{name}" in seen[2]
    assert seen[3] == [f"rank 2: in read of /{name}", "ranks 0-1,3: in cudaDeviceSynchronize"]
    assert seen[4] == ["load  train.py:7", f"{name}  train.py:7"]


def test_a_stack_opens_at_the_users_frame_and_only_the_jobs_ports_have_charts(out):
    stack = [("synchronize", "/env/site-packages/torch/cuda/__init__.py", 9), ("main", "a.py", 7)]
    script = hang(job_on_gpus(2), 0)
    script.syscall("read", S, 60 * S, pid=101, flags=OPEN, path="/shard", stack=stack)
    for second in range(5):
        for device, sent in ("mlx5_0/1", 10**9), ("mlx5_1/1", 10**3):
            host_counter(script, "nic", "rdma_port", second * S, device=device, tx_bytes=sent)
        host_counter(script, "nic", "ethernet", second * S, device="eth0", tx_bytes=10**8)
    page = out.with_name("report.html")
    sidelight("report", "--html", page, script.write(out).path)
    seen = browser.evaluate(
        page,
        """return [texts(".finding pre b"), texts(".finding details:not([open]) > summary"),
                   report.series.map((series) => series.device)]""",
    )
    assert seen == [["main  a.py:7"], ["1 inner frame"], ["mlx5_0/1"]]
