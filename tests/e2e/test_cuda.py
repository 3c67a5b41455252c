"""CUDA calls that succeed, on the stand-in libraries: arguments, results, nesting, durations."""

import pytest

import gpu
from support import Job, attach, record, scripted, sim

GEOMETRY = {
    "grid_x": 2,
    "grid_y": 3,
    "grid_z": 4,
    "block_x": 5,
    "block_y": 6,
    "block_z": 7,
    "shared_bytes": 4096,
}
GEMM = {"kernel": "void gemm<float>(float*, int)", **GEOMETRY, "stream": "$stream"}
POLLS = ["cudaGetDevice", "cudaGetLastError", "cudaEventQuery"]

# What cuda_tour.c calls, in order. "$name" is a handle that it printed.
RUNTIME = {
    "cudaSetDevice": ("context", {"device": 3}),
    "cudaStreamCreate": ("stream", {"stream": "$stream"}),
    "cudaEventCreate": ("event", {"event": "$event"}),
    "cudaMalloc": ("alloc", {"ptr": "$device", "bytes": 5 << 30, "memory": "device"}),
    "cudaMallocHost": ("alloc", {"ptr": "$host", "bytes": 4097, "memory": "host"}),
    "cudaMallocManaged": ("alloc", {"ptr": "$managed", "bytes": 4098, "memory": "managed"}),
    "cudaMallocAsync": ("alloc", {"ptr": "$pooled", "bytes": 4099, "stream": "$stream"}),
    "cudaMemcpy": ("copy", {"dst": "$host", "src": "$device", "direction": "DeviceToHost"}),
    "cudaMemcpyAsync": ("copy", {"bytes": 12, "direction": "HostToDevice", "stream": "$stream"}),
    "cudaMemsetAsync": ("memset", {"ptr": "$device", "value": 0x5A, "bytes": 13}),
    "cudaLaunchKernel": ("launch", GEMM),
    "cudaLaunchCooperativeKernel": ("launch", GEMM),
    "cudaLaunchKernelExC": ("launch", GEMM),
    "cudaGraphLaunch": ("graph", {"graph": "0x6000", "stream": "$stream"}),
    "cudaEventRecord": ("event", {"event": "$event", "stream": "$stream"}),
    "cudaStreamWaitEvent": ("stream", {"event": "$event", "stream": "$stream"}),
    "cudaEventSynchronize": ("sync", {"event": "$event"}),
    "cudaStreamSynchronize": ("sync", {"stream": "$stream"}),
    "cudaDeviceSynchronize": ("sync", {}),
    "cudaFreeAsync": ("free", {"ptr": "$pooled", "stream": "$stream"}),
    "cudaFree": ("free", {"ptr": "$device"}),
    "cudaFreeHost": ("free", {"ptr": "$host", "memory": "host"}),
    "cudaEventDestroy": ("event", {"event": "$event"}),
    "cudaStreamDestroy": ("stream", {"stream": "$stream"}),
}
TRITON = {**GEMM, "kernel": "triton_fused_add_0"}
DRIVER = {
    "cuInit": ("init", {}),
    "cuDevicePrimaryCtxRetain": ("context", {"device": 3}),
    "cuCtxSetCurrent": ("context", {}),
    "cuStreamCreate": ("stream", {"stream": "$stream"}),
    "cuModuleLoadData": ("module", {}),
    "cuModuleGetFunction": ("module", {}),
    "cuLibraryGetKernel": ("module", {}),
    "cuKernelGetFunction": ("module", {}),
    "cuLaunchKernel": ("launch", {**GEMM, "kernel": "at::native::reduce(float*, int)"}),
    "cuLaunchCooperativeKernel": ("launch", TRITON),
    "cuLaunchKernelEx": ("launch", TRITON),
    "cuMemAlloc": ("alloc", {"ptr": "$device", "bytes": 5 << 30, "memory": "device"}),
    "cuMemCreate": ("alloc", {"handle": "$handle", "bytes": 2 << 20}),
    "cuMemcpyHtoDAsync": ("copy", {"dst": "$device", "bytes": 21, "direction": "HostToDevice"}),
    "cuMemcpyDtoHAsync": ("copy", {"src": "$device", "bytes": 22, "direction": "DeviceToHost"}),
    "cuMemcpyDtoDAsync": ("copy", {"stream": "$stream", "direction": "DeviceToDevice"}),
    "cuMemRelease": ("free", {"handle": "$handle"}),
    "cuMemFree": ("free", {"ptr": "$device"}),
}


def tour(out, name, *options, names=()):
    return record(out, [sim.program("cuda_tour.c"), name, *names], *options)


def printed(trace):
    return {f"${name}": value for name, value in map(str.split, trace.stdout.splitlines())}


def outermost(trace):
    return [call for call in trace.calls() if not call.get("nested")]


@pytest.mark.parametrize(
    ("name", "expected", "success"),
    [("runtime", RUNTIME, "cudaSuccess"), ("driver", DRIVER, "CUDA_SUCCESS")],
    ids=["runtime", "driver"],
)
def test_calls_carry_their_arguments(out, name, expected, success):
    trace = tour(out, name)
    handles = printed(trace)
    assert [call["name"] for call in outermost(trace)] == list(expected)
    for call in outermost(trace):
        category, arguments = expected[call["name"]]
        arguments = {key: handles.get(value, value) for key, value in arguments.items()}
        assert {key: call["args"].get(key) for key in arguments} == arguments, call
        assert (call["source"], call["category"]) == (f"cuda-{name}", category), call
        assert (call["ret"], call["result"]) == (0, success), call


def test_polls_are_recorded_only_when_asked_for(out):
    trace = tour(out, "runtime", "-t", "cuda,cuda-poll")
    assert [call["name"] for call in outermost(trace) if call["category"] == "poll"] == POLLS
    assert len(outermost(trace)) == len(RUNTIME) + len(POLLS)


def test_versioned_and_per_thread_variants_go_by_the_plain_name(out):
    calls = outermost(tour(out, "variants"))
    assert [(call["name"], call["args"].get("bytes")) for call in calls] == [
        ("cudaMemcpy", 1),
        ("cudaMemcpy", 2),
        ("cuMemcpyHtoD", 3),
        ("cuMemcpyHtoD", 4),
        ("cudaLaunchKernel", None),
    ]


def test_errors_are_named(out):
    trace = tour(out, "errors")
    assert sorted((call["name"], call["ret"], call["result"]) for call in trace.calls()) == [
        ("cuMemAlloc", 2, "CUDA_ERROR_OUT_OF_MEMORY"),
        ("cuStreamSynchronize", 0, "CUDA_SUCCESS"),
        ("cuStreamSynchronize", 700, "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("cudaMalloc", 2, "cudaErrorMemoryAllocation"),
        ("cudaStreamSynchronize", 0, "cudaSuccess"),
        ("cudaStreamSynchronize", 700, "cudaErrorIllegalAddress"),
    ]
    assert "ptr" not in trace.calls("cudaMalloc")[0]["args"], "a failed call set no pointer"


def test_durations_lie_between_the_kernels_and_the_jobs_own_clock(out):
    trace = tour(out, "wait")
    launch, wait = outermost(trace)
    assert launch["ts"] + launch["dur"] <= wait["ts"]
    span = wait["ts"] + wait["dur"] - launch["ts"]
    assert 50_000_000 <= span <= int(printed(trace)["$elapsed"], 16)


def test_kernel_names_stay_whole_whatever_they_hold(out):
    names = ["k" * 2301, 'a "quoted", \\ name\twith\nbreaks', "größe_%s%n", "_Znot_mangled"]
    trace = tour(out, "names", names=names)
    assert [call["args"]["kernel"] for call in trace.calls("cuLaunchKernel")] == names


def test_driver_calls_inside_runtime_calls_are_nested(out):
    trace = record(out, scripted.command("copies=100"))
    pairs = list(zip(trace.calls("cudaMemcpyAsync"), trace.calls("cuMemcpyAsync")))
    assert len(trace.calls()) == 2 * len(pairs) == 200
    for outer, inner in pairs:
        assert inner["nested"] and not outer.get("nested")
        assert (
            outer["ts"] <= inner["ts"] <= inner["ts"] + inner["dur"] <= outer["ts"] + outer["dur"]
        )
        assert inner["args"]["bytes"] == outer["args"]["bytes"]


@pytest.mark.parametrize(
    ("source", "name"), [("cuda-runtime", "cudaLaunchKernel"), ("cuda-driver", "cuLaunchKernel")]
)
def test_one_layer_alone_still_names_kernels(out, source, name):
    trace = record(out, scripted.command("launches=20"), "-t", source)
    assert {call["source"] for call in trace.calls()} == {source}
    assert not trace.calls(nested=True) and not trace.events("syscall") + trace.events("sched")
    assert [call["args"]["kernel"] for call in trace.calls(name)] == ["scale(float*, int)"] * 20


def launches_after_a_late_attach(out, *options):
    with Job(scripted.command("launches=1", "pause=ready", "launches=5")) as job:
        job.expect("ready")
        with attach(out, job, *options) as capture:
            job.resume()
            return capture.finish().calls(category="launch")


def test_a_handle_made_before_the_attach_is_named_after_its_caller(out):
    launches = [call["args"] for call in launches_after_a_late_attach(out, "-t", "cuda-driver")]
    assert [(args["kernel"], args["kernel_from_caller"]) for args in launches] == [
        ("cudaLaunchKernel", True)
    ] * 5


def test_such_a_handle_learns_its_name_from_the_runtime_launch_around_it(out):
    first_outer, first_inner, *others = [call["args"] for call in launches_after_a_late_attach(out)]
    assert first_inner["kernel_from_caller"]
    named = [(args["kernel"], args.get("kernel_from_caller")) for args in [first_outer, *others]]
    assert named == [("scale(float*, int)", None)] * 9


def test_the_gpu_checks_comparison_finds_each_difference(out):
    recorded = gpu.kernel_names(gpu.profiled_launches(tour(out, "profiler")))
    profiled = ["void gemm<float>(float *, int)", "at::native::reduce(float*, int)"]
    assert gpu.differences([*profiled, *["triton_fused_add_0"] * 2], recorded) == []
    assert gpu.differences([*profiled, "other"], recorded) == [
        "3 launches expected, 4 recorded",
        "1 expected, 0 recorded: other",
        "0 expected, 2 recorded: triton_fused_add_0",
    ]
