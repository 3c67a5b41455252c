"""What Sidelight finds in real libraries, against their debugging information and symbols."""

import bisect
import re
from collections import Counter, defaultdict

import pytest

from support import ROOT, network, provision, run
from support.analyses import tool


def discover(path):
    program = tool("discover.c", "sources/nccl/layout.c", "sources/verbs/provider.c")
    found = defaultdict(list)
    for line in run([program, path]).stdout.splitlines():
        key, _, value = line.partition(" ")
        found[key].append(value)
    return found


@pytest.mark.full
@pytest.mark.parametrize(
    ("library", "version"), [(network.old_nccl, "2.18.1"), (network.new_nccl, "2.32.3")]
)
def test_the_communicator_layout_agrees_with_dwarf(library, version):
    provision.apt("gdb")
    members = ("commHash", "rank", "nRanks")
    queries = [f"-ex=print (long)&((struct ncclComm *)0)->{member}" for member in members]
    answers = run(["gdb", "-batch", "-nx", *queries, library()]).stdout
    found = discover(library())
    identity = int(found["identity"][0])
    assert re.findall(r"= (\d+)", answers) == [str(identity + step) for step in (0, 8, 12)]
    assert found["version"] == [version]


def test_the_copied_verbs_layouts_agree_with_the_header():
    network.need_rdma_packages()
    includes = [f"-I{ROOT}/bpf", "-fsyntax-only"]
    run(["gcc", *includes, ROOT / "tests/workloads/verbs_abi.c"])


INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t(\S+)", re.MULTILINE)


def disassemble(path):
    return run(["objdump", "-d", "--no-show-raw-insn", path]).stdout


def shape(mnemonics):
    """How often each pair of instructions occurs, padding aside."""
    words = [word for word in mnemonics if not word.startswith(("nop", "cs", "data16", "xchg"))]
    return Counter(zip(["", *words], words))


def named_functions(archive):
    """{name: mnemonics}. The static library is built from the same source, and has symbols."""
    pieces = re.split(r"^[0-9a-f]+ <(?:rdmacore\d+_\d+_)?(.+)>:$", archive, flags=re.MULTILINE)
    bodies = ([word for _, word in INSTRUCTION.findall(body)] for body in pieces[2::2])
    return dict(zip(pieces[1::2], bodies))


def unwound_functions(library):
    """{address: shape} of every function, by readelf's reading of the unwind table."""
    addresses, mnemonics = zip(*INSTRUCTION.findall(disassemble(library)))
    addresses = [int(address, 16) for address in addresses]
    functions = {}
    for bounds in re.findall(r"pc=(\w+)\.\.(\w+)", run(["readelf", "-wfN", library]).stdout):
        start, end = (bisect.bisect_left(addresses, int(bound, 16)) for bound in bounds)
        functions[str(int(bounds[0], 16))] = shape(mnemonics[start:end])
    return functions


def wr_functions(prefix, names):
    return [f"{prefix}{name}" for name in names.split()]


COMMON = "rdma_read send_imm start complete abort"
SETTERS = "set_sge set_sge_list set_inline_data set_inline_data_list"
PROVIDERS = {
    "rxe": {
        "post_send": ["rxe_post_send"],
        "post_recv": ["rxe_post_recv"],
        "post_srq_recv": ["rxe_post_srq_recv"],
        "poll_cq": ["rxe_poll_cq"],
        "qp_ex": wr_functions("wr_", f"{COMMON} {SETTERS} send rdma_write local_inv"),
        "cq_ex": ["cq_start_poll", "cq_next_poll"],
    },
    "mlx5": {
        "post_send": ["mlx5_post_send"],
        "post_recv": ["mlx5_post_recv"],
        "post_srq_recv": ["mlx5_post_srq_recv"],
        "poll_cq": ["mlx5_poll_cq", "mlx5_poll_cq_v1"],
        "qp_ex": [
            *wr_functions("mlx5_send_wr_", f"{COMMON} rdma_write rdma_write_imm atomic_cmp_swp"),
            *wr_functions("mlx5_send_wr_", " ".join(f"{name}_rc_uc" for name in SETTERS.split())),
            *wr_functions("mlx5_send_wr_", "send_other send_eth set_sge_ud_xrc_dc set_sge_eth"),
        ],
        "cq_ex": ["mlx5_start_poll_v1_lock", "mlx5_next_poll_v1"],
    },
    "efa": {
        "post_send": ["efa_post_send"],
        "post_recv": ["efa_post_recv"],
        "poll_cq": ["efa_poll_cq"],
        "qp_ex": wr_functions("efa_send_wr_", f"{COMMON} {SETTERS} send"),
        "cq_ex": ["efa_start_poll", "efa_next_poll"],
    },
}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_data_path_is_found_in_debians_stripped_providers(provider):
    network.need_rdma_packages()
    library = network.SYSTEM_LIBRARIES / f"libibverbs/lib{provider}-rdmav34.so"
    archive = disassemble(next(network.SYSTEM_LIBRARIES.glob(f"lib{provider}*.a")))
    named, stripped = named_functions(archive), unwound_functions(library)

    def address_of(name):
        """The two builds differ a little in inlining, so this takes the closest function."""
        code = shape(named[name])
        differences = {at: (code - other) + (other - code) for at, other in stripped.items()}
        least = min(difference.total() for difference in differences.values())
        return {at for at, difference in differences.items() if difference.total() == least}

    found = discover(library)
    assert found.keys() == PROVIDERS[provider].keys()
    for role, names in PROVIDERS[provider].items():
        for name in names:
            assert address_of(name) & set(found[role]), f"{name} was not found"
        if not role.endswith("_ex"):
            assert len(found[role]) == len(names)
    builders = set(re.findall(r"\tlea .*<((?:\w+_send_)?wr_(?!set_mkey)\w+)>", archive))
    assert len(found["qp_ex"]) >= len(builders) > 10
    polls = {address for role in ("poll_cq", "cq_ex") for address in found[role]}
    assert not polls & set(found["qp_ex"]), "polling would be probed by default"
