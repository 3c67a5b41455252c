"""NIC counters on real interfaces, and GPU counters from a stand-in nvidia-smi."""

import os
import signal
from pathlib import Path

import pytest

from support import Capture, Job, Trace, provision, record, run, sim, wait_until
from support.paths import SIM

WITH_SMI = {"PATH": f"{SIM / 'bin'}:{os.environ['PATH']}"}
WAITER = ["--", "sh", "-c", "read _"]
SEND_FRAMES = """
import socket
link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
link.bind(("left", 0))
for _ in range(100):
    link.send(bytes(1000))
"""


def coverage(trace, source):
    found = sorted(trace.info["coverage"], key=lambda row: row["ts"])
    return [(row["state"], row["detail"]) for row in found if row["source"] == source]


def wait_for_counter(path, name, **wanted):
    def seen():
        events = Trace(path).events("counter", name)
        return [event for event in events if wanted.items() <= event["args"].items()]

    return wait_until(seen, f"a {name} event with {wanted}")


@pytest.fixture
def network():
    """A command prefix that enters a network of the test's own, with nothing in it."""
    provision.apt("iproute2")
    script = "mount -t sysfs sysfs /sys && echo ready && read _"
    with Job(["unshare", "--net", "--mount", "sh", "-c", script]) as holder:
        holder.expect("ready")
        yield ["nsenter", "--net", "--mount", "--target", holder.pid]


def ip(network, *commands):
    run([*network, "ip", "-batch", "-"], input="".join(f"{line}\n" for line in commands))


def test_an_interface_is_followed_from_its_birth_to_its_end(out, network):
    with Capture(out, "-t", "nic", *WAITER, wrapper=network) as capture:
        ip(network, "link add left type veth peer name right")
        for name in ("left", "right"):
            ip(network, f"link set {name} addrgenmode none", f"link set {name} up")
        wait_for_counter(out, "ethernet", device="right", link="up")
        run([*network, "/usr/bin/python3", "-c", SEND_FRAMES])
        ip(network, "link set right down")
        wait_for_counter(out, "ethernet", device="right", link="down")
        wait_for_counter(out, "ethernet", device="left", link_downs=1)
        ip(network, "link del left")
        wait_for_counter(out, "ethernet", device="left", link="gone")
        capture.resume()
        trace = capture.finish()
    left, right = trace.stats("nic_sum")
    assert (left["Device"], left["TX Bytes"], left["TX Packets"]) == ("left", 100_000, 100)
    assert (right["Device"], right["RX Bytes"], right["TX Bytes"]) == ("right", 100_000, 0)
    assert (left["Link"], left["Link Downs"], left["Retransmits"]) == ("gone", 1, None)
    assert [state for state, _ in coverage(trace, "nic")][:2] == ["absent", "live"]


def test_missing_hardware_is_listed_as_absent(out, network, tmp_path):
    command = ["--", "/bin/true"]
    with Capture(out, *command, wrapper=[*network, "env", f"PATH={tmp_path}"]) as capture:
        trace = capture.finish()
    assert not trace.events("counter", "ethernet")
    for source in ("nccl", "verbs", "nic", "gpu"):
        assert [state for state, _ in coverage(trace, source)] == ["absent"], source


def test_a_counter_that_never_answers_delays_nothing(out, network, tmp_path):
    port = tmp_path / "class/infiniband/stuck0/ports/1/counters"
    port.mkdir(parents=True)
    os.mkfifo(port / "port_xmit_data")
    run([*network, "mount", "--bind", tmp_path / "class", "/sys/class"])
    command = ["--", sim.program("scripted.c"), "copies=1000", "pause=done"]
    with Capture(out, "-t", "nic,cuda-runtime", *command, wrapper=network) as capture:
        wait_until(lambda: len(Trace(out).calls("cudaMemcpyAsync")) == 1000, "the calls")
        capture.resume()
        trace = capture.finish()
    assert trace.info["complete"]
    assert coverage(trace, "nic") == [("failed", "the last reading did not return in time")]


def test_gpu_readings_are_recorded(out):
    with Capture(out, "-t", "gpu", *WAITER, env=WITH_SMI) as capture:
        reading = wait_for_counter(out, "gpu", device="1")[0]["args"]
        capture.resume()
        trace = capture.finish()
    assert reading == {
        "device": "1",
        "pci": "0000:3b:01",
        "throttle": "gpu_idle,sw_thermal_slowdown",
        "utilization": 97,
        "memory_used": 1 << 30,
        "memory_total": 81559 << 20,
        "sm_mhz": 1410,
        "memory_mhz": 2619,
        "power_mw": 612_350,
        "power_limit_mw": 700_000,
        "temperature": 88,
        "ecc_uncorrected": 0,
        "remap_pending": False,
        "remap_failed": False,
        "recovery_action": "None",
    }
    assert coverage(trace, "gpu") == [("live", None)]


def test_a_driver_that_lacks_some_fields_gives_the_others(out):
    lacks = "remapped_rows.pending remapped_rows.failure"
    env = {**WITH_SMI, "SMI_LACKS": lacks, "SMI_DEFECTS": "1"}
    with Capture(out, "-t", "gpu", *WAITER, env=env) as capture:
        reading = wait_for_counter(out, "gpu", device="1")[0]["args"]
        capture.resume()
        trace = capture.finish()
    assert (reading["ecc_uncorrected"], reading["recovery_action"]) == (3, "Drain and Reset")
    assert not {"remap_pending", "remap_failed"} & set(reading)
    assert coverage(trace, "gpu") == [("live", None)]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize(("mode", "ending"), [("hang", signal.SIGINT), ("", signal.SIGKILL)])
def test_nvidia_smi_neither_hangs_nor_outlives_the_tracer(out, tmp_path, mode, ending):
    pids = tmp_path / "pids"
    env = {**WITH_SMI, "SMI_MODE": mode, "SMI_PIDS": pids}
    with Job(["sleep", "1000"]) as job, Capture(out, "--pid", job.pid, env=env) as capture:
        pid = int(wait_until(lambda: pids.exists() and pids.read_text(), "nvidia-smi to start"))
        trace = capture.stop(ending, status=0 if mode else -ending)
        wait_until(lambda: has_ended(pid), "nvidia-smi to end")
    if mode:
        assert trace.info["complete"]
        assert coverage(trace, "gpu")[0][1].startswith("nvidia-smi ")


def test_nvidia_smi_is_started_again_when_it_ends(out):
    with Capture(out, "-t", "gpu", *WAITER, env={**WITH_SMI, "SMI_MODE": "once"}) as capture:
        wait_until(lambda: len(Trace(out).events("counter", "gpu")) >= 4, "a second run")
        capture.resume()
        trace = capture.finish()
    assert [state for state, _ in coverage(trace, "gpu")][:2] == ["live", "failed"]


def test_a_machine_with_the_tool_but_no_driver_says_so(out, tmp_path):
    pids = tmp_path / "pids"
    reaped = f'until [ -s {pids} ] && ! [ -e "/proc/$(cat {pids})" ]; do sleep 0.01; done'
    env = {**WITH_SMI, "SMI_MODE": "no-driver", "SMI_PIDS": pids}
    [(state, detail)] = coverage(record(out, ["sh", "-c", reaped], "-t", "gpu", env=env), "gpu")
    assert state == "absent"
    assert "couldn't communicate with the NVIDIA driver" in detail


@pytest.mark.vm
def test_an_xid_in_the_kernel_log_is_recorded(out):
    log = Path("/dev/kmsg")
    log.write_text("NVRM: Xid (PCI:0000:3b:00): 13, from before the capture\n")
    with Capture(out, "-t", "gpu", *WAITER, env=WITH_SMI) as capture:
        wait_for_counter(out, "gpu", device="1")
        log.write_text("NVRM: Xid (PCI:0000:3b:01): 79, pid=77, name=python, GPU has fallen off\n")
        log.write_text("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 Fault\n")
        capture.resume()
        trace = capture.finish()
    [xid], [sxid] = trace.events("counter", "xid"), trace.events("counter", "sxid")
    assert (sxid["args"]["device"], sxid["args"]["sxid"]) == ("nvswitch3", 20034)
    assert (xid["args"]["device"], xid["args"]["xid"], xid["args"]["pid"]) == ("1", 79, 77)
