"""The check for a real GPU behind `scripts/test gpu`. It needs no pytest and installs nothing."""

from collections import Counter

# What tests/workloads/nvcc_app.cu launches.
NVCC_APP_KERNELS = ["fill(float*, int)"] * 3 + ["void app::scale<float>(float*, float)"] * 5


def launches(trace):
    """Each launch once: a driver call inside a runtime call is the same launch."""
    return [call for call in trace.calls(category="launch") if not call.get("nested")]


def kernel_names(calls):
    return [call["args"].get("kernel", "(no name)") for call in calls]


def profiled_launches(trace):
    """The launches between cudaProfilerStart and cudaProfilerStop."""
    (start,) = trace.calls("cudaProfilerStart")
    (stop,) = trace.calls("cudaProfilerStop")
    return [call for call in launches(trace) if start["ts"] < call["ts"] < stop["ts"]]


def differences(expected, recorded):
    """Lines that say how two lists of kernel names differ. Demanglers disagree about spaces."""
    spelling = {"".join(name.split()): name for name in [*expected, *recorded]}
    want, have = (Counter("".join(n.split()) for n in names) for names in (expected, recorded))
    lines = [f"{len(expected)} launches expected, {len(recorded)} recorded"]
    lines = lines if len(expected) != len(recorded) else []
    return lines + [
        f"{want[key]} expected, {have[key]} recorded: {name}"
        for key, name in spelling.items()
        if want[key] != have[key]
    ]
