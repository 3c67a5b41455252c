"""NVIDIA's real runtimes, drivers and compiler. Any GPU is hidden, so every call fails at once."""

import itertools
import math
import re
import shutil
from collections import Counter

import pytest

import gpu
from support import Job, attach, build, nvidia, prototypes, record, run, sidelight

pytestmark = pytest.mark.full

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
# For each argument in a trace, the declarations in NVIDIA's headers that it may come from.
ORIGINS = {
    "stream": r"(CUstream|cudaStream_t) \w+",
    "event": r"(CUevent|cudaEvent_t) \w+",
    "dst": r".* (dst\w*|symbol)",
    "src": r".* (src\w*|symbol)",
    "ptr": r"(void ?\*|CUdeviceptr) \w+",
    "function": r".* (f|fn|func|kernel)",
    "graph": r"(CUgraph|cudaGraph)\w* \w+",
    "device": r"(int|CUdevice) \w*[dD]ev\w*",
    "flags": r".* \w*[fF]lags",
    "value": r".* (value|uc|us|ui)",
    "shared_bytes": r".* sharedMem\w*",
}
# Families of which no function may go untraced.
ALL_OF = re.compile(r"cu(da)?(Memcpy|Memset|GraphInstantiate|GraphExecUpdate|EventRecord)")
# What a call must record if its header declares it.
REQUIRED = {
    "stream": ORIGINS["stream"],
    "event": ORIGINS["event"],
    "bytes": r"size_t (count|size|ByteCount|bytesize|N)",
    "grid_x": r".* gridDimX?",
}


def declared(function, pattern):
    """The values passed for the parameters whose declaration matches."""
    return [p.value for p in function.parameters if re.fullmatch(pattern, f"{p.type} {p.name}")]


def candidates(function, argument):
    if argument == "bytes":
        sizes = declared(function, r"size_t (?!\w*([pP]itch|[oO]ffset|alignment))\w+")
        products = [math.prod(c) for n in (1, 2) for c in itertools.combinations(sizes, n)]
        element = re.search(r"Memset(?:D2)?D(\d+)", function.symbol)
        return [product * (int(element[1]) // 8 if element else 1) for product in products]
    if shape := re.fullmatch(r"(grid|block)_([xyz])", argument):
        whole = [dim3["xyz".index(shape[2])] for dim3 in declared(function, f"dim3 {shape[1]}Dim")]
        return whole + declared(function, f".* {shape[1]}Dim{shape[2].upper()}")
    return declared(function, ORIGINS.get(argument, ".*"))


def disagreements(function, call):
    for argument, value in call["args"].items():
        if isinstance(value, str) and value.startswith("0x"):
            value = int(value, 16)
        # Zeros were read through pointers, and other texts are names.
        if type(value) is int and value and value not in candidates(function, argument):
            yield f"{function.symbol}: {argument} is {value:#x}; it was given {function.parameters}"
    for argument, pattern in REQUIRED.items():
        # Where there are two events none is "the" event, and a batch's count is not in bytes.
        applies = len(declared(function, pattern)) == 1
        applies &= not (argument == "bytes" and "Batch" in function.name)
        if applies and argument not in call["args"]:
            yield f"{function.symbol}: {argument} is not recorded"
    if not re.fullmatch(r"(cuda|CUDA_)\w+", str(call.get("result"))):
        yield f"{function.symbol}: the result {call.get('ret')} has no name"


@pytest.mark.parametrize("per_thread_streams", [False, True], ids=["legacy", "per-thread"])
@pytest.mark.parametrize(("runtime", "driver"), [(11, 575), (12, 575), (13, 595)])
def test_every_traced_function_agrees_with_nvidias_headers(
    out, runtime, driver, per_thread_streams
):
    program, functions = prototypes.build(out.parent, runtime, driver, per_thread_streams)
    trace = record(out, [program], "-t", "cuda,cuda-poll", env=NO_GPU)
    calls = [call for call in trace.calls() if not call.get("nested")]
    names = {call["name"] for call in calls}
    called = [function for function in functions if function.name in names]
    missed = Counter(f.name for f in called) - Counter(call["name"] for call in calls)
    assert [f.symbol for f in called if f.name in missed] == [], "a variant of these is not traced"
    assert [call["name"] for call in calls] == [function.name for function in called]
    assert [text for pair in zip(called, calls) for text in disagreements(*pair)] == []
    assert len({call["name"] for call in calls if call["category"] != "poll"}) >= 120
    assert [f.symbol for f in functions if ALL_OF.match(f.name) and f.name not in names] == []

    libraries = {e["args"]["source"]: e["args"] for e in trace.events("process", "library")}
    assert libraries["cuda-runtime"]["version"].startswith(f"{runtime}")
    assert libraries["cuda-driver"]["version"].startswith(f"{driver}.")


@pytest.mark.parametrize(("driver", "disabled"), [(575, ""), (595, ""), (595, "multi-uprobe")])
def test_attach_counts_a_real_drivers_launches_exactly(out, driver, disabled):
    program = build.program("launch_loop.c", libraries=[nvidia.driver(driver)])
    with Job([program, "calls", "5000"], env=NO_GPU) as job:
        job.expect("ready")
        with attach(out, job, env={"SIDELIGHT_DISABLE": disabled}) as capture:
            job.resume(2)
            trace = capture.finish()
        job.wait()
    launches = trace.calls("cuLaunchKernel")
    assert [call["args"]["grid_x"] for call in launches] == [1 + i % 64 for i in range(5000)]
    assert {call["result"] for call in launches} == {"CUDA_ERROR_NOT_INITIALIZED"}


@pytest.fixture
def real_driver():
    return {**NO_GPU, "LD_LIBRARY_PATH": nvidia.driver(595).parent}


def test_an_nvcc_binary_is_traced_from_its_very_first_call(out, real_driver):
    trace = record(out, [nvidia.nvcc_program("nvcc_app.cu")], status=1, env=real_driver)
    calls = [c for c in trace.calls(source="cuda-runtime") if c["category"] != "module"]
    launches = ["cudaLaunchKernel"] * 8
    assert [c["name"] for c in calls] == [
        "cudaMalloc",
        *launches,
        "cudaMemcpy",
        "cudaDeviceSynchronize",
    ]
    assert (calls[0]["args"]["bytes"], calls[0]["result"]) == (4096, "cudaErrorNoDevice")
    assert gpu.kernel_names(gpu.launches(trace)) == gpu.NVCC_APP_KERNELS
    shape = [calls[1]["args"][f"{part}_{axis}"] for part in ("grid", "block") for axis in "xyz"]
    assert (shape, calls[1]["args"]["shared_bytes"]) == ([2, 3, 4, 5, 6, 7], 128)
    assert [call["nested"] for call in trace.calls("cuInit")] == [True]


def test_a_stripped_nvcc_binary_is_traced_at_the_driver_and_listed_as_such(out, real_driver):
    stripped = shutil.copy(nvidia.nvcc_program("nvcc_app.cu"), out.parent)
    run(["strip", stripped])
    trace = record(out, [stripped], status=1, env=real_driver)
    assert not trace.calls(source="cuda-runtime")
    assert [call["result"] for call in trace.calls("cuInit")] == ["CUDA_ERROR_NO_DEVICE"]
    coverage = trace.info["coverage"]
    assert ("cuda-runtime", stripped) in [
        (c["source"], c["path"]) for c in coverage if c["state"] == "stripped"
    ]
    assert "stripped" in trace.stderr and "stripped" in sidelight("info", out).stdout
