"""How the tables and exports show kernels' names, NCCL's collectives and PyTorch's work."""

import json

import pytest

from support import exports, sidelight
from support.synthetic import MS, US
from support.training import STEP, job, reduce

GELU = (
    "at::native::GeluKernel(at::TensorIteratorBase&, at::native::GeluType)::{lambda()#2}"
    "::operator()() const::{lambda(float)#1}"
)
FROM_NSYS = (
    "at::native::<unnamed>::GeluKernel(at::TensorIteratorBase &)::[lambda() (instance 2)]"
    "::operator ()() const::[lambda(float) (instance 1)]"
)
WRAPPED = (
    "__nv_hdl_wrapper_t<false, true, false, __nv_dl_tag<void (*)(at::TensorIteratorBase&), "
    "&(void at::native::(anonymous namespace)::pow_kernel<c10::Half>(at::TensorIteratorBase&)), "
    "2u>, c10::Half (c10::Half), float>"
)
DEEP = "cutlass::Tile<" * 800 + "int" + " >" * 800


def elementwise(functor):
    return f"void at::native::kernel<4, {functor}, std::array<char*, 2ul> >(int, {functor})"


def launching(out, name, count=1):
    script = job(1).call("cudaLaunchKernel", 0, US, "launch", kernel=name, repeat=(count, 2 * US))
    return script.write(out)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("void ns::scale<float>(float*, int)", "void ns::scale<float>(float*, int)"),
        (elementwise(GELU), "kernel<4, GeluKernel::lambda(float), array<char*, 2ul>>"),
        (elementwise(WRAPPED), "kernel<4, pow_kernel<Half>::lambda(Half), array<char*, 2ul>>"),
        (elementwise(FROM_NSYS), "kernel<4, GeluKernel::lambda(float), array<char*, 2ul>>"),
        (f"void cutlass::Kernel<{DEEP}>(int)", "Kernel<" + "Tile<" * 6 + "..." + ">" * 7),
        ("sm90_xmma_gemm_" * 20, ("sm90_xmma_gemm_" * 20)[:137] + "..."),
        ("(<{" * 50, ("(<{" * 50)[:137] + "..."),
    ],
    ids=["short", "lambda", "wrapped", "nsys", "deep", "plain", "unbalanced"],
)
def test_only_text_tables_shorten_a_kernels_name(out, name, shown):
    trace = launching(out, name)
    assert f"  {shown}\n" in sidelight("stats", "-r", "cuda_launch_sum", out).stdout
    assert name in sidelight("stats", "-r", "cuda_launch_sum", "-f", "csv", out).stdout
    assert [row["Name"] for row in trace.stats("cuda_launch_sum")] == [name]


def test_diff_shortens_kernels_names_in_text_only(out, tmp_path):
    name = elementwise(GELU)
    both = [launching(out, name).path, launching(tmp_path / "b.sltrace", name, 50).path]
    assert " kernel<4, GeluKernel::lambda(float), " in sidelight("diff", *both).stdout
    changes = json.loads(sidelight("diff", "--json", *both).stdout)["changes"]
    assert name in [change["name"] for change in changes]


def with_work(out, lasting):
    """Steps with two collectives each, of which PyTorch sees the end much later."""
    script = job(1)
    for step in range(8):
        script.step(step, step * STEP, STEP - 10 * MS).range("load", step * STEP, MS)
        for i in range(2):
            seq, ts = 2 * step + i + 1, step * STEP + (10 + i) * MS
            reduce(script, 0, seq, ts)
            work = {"name": "all_reduce", "seq": seq, "pg_name": "0", "async": True}
            script.event("range", "torch-nccl", "work", "work", ts - US, lasting, **work)
        reduce(script, 0, step + 1, (step + 1) * STEP - 5 * MS, "ncclBroadcast", comm=2)
    return script.write(out)


def test_step_sum_counts_the_nccl_calls_inside_steps_and_their_work_adds_nothing(out):
    trace = with_work(out, 50 * MS)
    [row] = trace.stats("step_sum")
    assert (row["Collectives"], row["Collective (ns)"]) == (2, 2 * US)
    assert [row["Range"] for row in trace.stats("nvtx_sum")] == ["load"]


def test_when_work_is_seen_complete_is_no_difference(out, tmp_path):
    both = [with_work(out, 5 * MS).path, with_work(tmp_path / "b.sltrace", 70 * MS).path]
    changes = json.loads(sidelight("diff", "--json", "--all", *both).stdout)["changes"]
    assert {change["name"]: change["change"] for change in changes} == dict.fromkeys(
        ["load", "ncclAllReduce"], "same"
    )


def test_work_is_exported_apart_from_the_users_ranges(out):
    with_work(out, 150 * MS)
    timeline = exports.timeline(out)
    slices = timeline.named("all_reduce")
    assert [each.dur for each in slices] == [150 * MS] * 16
    assert {timeline.path(each.track)[-1] for each in slices} == {"async"}
    domains = exports.database(out).execute(
        "SELECT d.text, count(*) FROM NVTX_EVENTS r JOIN NVTX_EVENTS d USING (domainId) "
        "WHERE r.text = 'all_reduce' AND r.eventType = 60 AND d.eventType = 75 GROUP BY 1"
    )
    assert domains.fetchall() == [("torch-nccl", 16)]
