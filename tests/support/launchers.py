"""The launchers that people start ranks with, as layers over the one PyTorch environment."""

import json
import os
import re
import shutil
from dataclasses import dataclass, field

from . import provision, pytorch
from .cache import cached
from .paths import SIDELIGHT, SYSTEM_LIBRARIES, WORKLOADS
from .process import run, wait_until
from .tracer import Trace

SCRIPT = WORKLOADS / "launched.py"
RANKS = (0, 1)
# What `sbatch` and `srun` give the one task of an allocation.
SLURM = {"SLURM_JOB_ID": "4242", "SLURM_PROCID": 0, "SLURM_LOCALID": 0, "SLURM_NTASKS": 1}
# Stores listen on every address.
ISOLATED = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]

LAYERS = {
    "setproctitle": ["setproctitle==1.3.8"],
    "mpi4py": ["mpi4py==4.1.2"],
    "setuptools": ["setuptools==80.9.0"],
    "lightning": [
        "lightning==2.6.6",
        "lightning-utilities==0.15.3",
        "packaging==26.4",
        "pyyaml==6.0.5",
        "torchmetrics==1.9.0",
        "tqdm==4.70.2",
    ],
    "accelerate": [
        "accelerate==1.16.0",
        "anyio==4.16.0",
        "click==8.5.1",
        "h11==0.16.0",
        "httpcore2==2.18.4",
        "httpx2==2.18.4",
        "huggingface_hub==2.8.0",
        "idna==3.22",
        "packaging==26.4",
        "psutil==7.2.2",
        "pyyaml==6.0.5",
        "safetensors==0.8.0",
        "tqdm==4.70.2",
        "truststore==0.10.5",
    ],
    "jax": [
        "jax==0.10.2",
        "jaxlib==0.10.2",
        "ml_dtypes==0.7.0",
        "opt_einsum==3.4.0",
        "scipy==1.17.1",
    ],
    # These two go with "accelerate", which has the hub's client.
    "transformers": [
        "transformers==5.27.1",
        "annotated-doc==0.0.7",
        "annotated-types==0.8.0",
        "kernels==0.19.3",
        "markdown-it-py==4.4.0",
        "mdurl==0.1.2",
        "pydantic==2.14.4",
        "pydantic_core==2.50.5",
        "pygments==2.21.1",
        "regex==2026.12.28",
        "rich==15.0.0",
        "shellingham==1.5.4",
        "tokenizers==0.23.3",
        "tomlkit==0.15.3",
        "typer==0.30.1",
        "typing-inspection==0.4.5",
    ],
    "datasets": [
        "datasets==5.2.0",
        "dill==0.4.1",
        "multiprocess==0.70.19",
        "pandas==3.1.2",
        "pyarrow==27.0.0",
        "python-dateutil==4.0.0",
        "xxhash==4.1.0",
    ],
    "ray": [
        "ray==2.61.0",
        "attrs==26.1.0",
        "certifi==2026.10.19.post1",
        "charset-normalizer==3.5.3",
        "click==8.5.1",
        "idna==3.22",
        "jsonschema==4.26.0",
        "jsonschema-specifications==2025.9.1",
        "msgpack==1.2.4",
        "packaging==26.4",
        "protobuf==7.37.1",
        "pyyaml==6.0.5",
        "referencing==0.37.0",
        "requests==2.34.2",
        "rpds-py==2026.9.1",
        "urllib3==2.8.1",
    ],
}


def layer(name):
    """A directory for PYTHONPATH, with the name that installed packages have."""
    packages = provision.pypi(name, *LAYERS[name])

    def link(directory):
        (directory / "site-packages").symlink_to(packages)

    return cached(f"layer/{name}", (packages,), link) / "site-packages"


def mpirun(*command, ranks=2):
    """Open MPI, on a private copy of the library that gets the probes."""
    provision.apt("openmpi-bin")
    real = SYSTEM_LIBRARIES / "libmpi.so.40"
    copies = cached("openmpi", (real.resolve(),), lambda out: shutil.copy(real, out))
    options = ["--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader"]
    return ["env", f"LD_LIBRARY_PATH={copies}", "mpirun", *options, "-n", ranks, *command]


def mpich(*command, ranks=2):
    home = provision.venv("mpich", "mpich==5.0.2")
    return ["env", f"LD_LIBRARY_PATH={home}/lib", home / "bin/mpiexec", "-n", ranks, *command]


def prefetch():
    layer("setproctitle")


def script(*arguments):
    return [pytorch.python(), SCRIPT, *arguments]


@dataclass
class Launch:
    """A way to start tests/workloads/launched.py, and what must be made of it."""

    command: list
    layers: tuple = ()
    env: dict = field(default_factory=dict)
    job: str = ".+"  # a pattern for its name
    rank_from: str = "process_group"
    main_is_launcher: bool = False


class Launched:
    """A Launch in a monitor.Node, so that it is seen by no other and leaves nothing running."""

    def __init__(self, node, launch, name="job"):
        self.node, self.launch = node, launch
        self.progress = node.directory / f"{name}.progress"
        self.path = node.directory / f"{name}.sltrace"
        self.progress.touch()
        layers = os.pathsep.join(str(layer(name)) for name in launch.layers)
        self.env = {**pytorch.ENVIRONMENT, **launch.env, "PYTHONPATH": layers}
        self.env.update(PROGRESS=self.progress, RAY_TMPDIR=node.directory)
        self.job = None

    def pids(self, label):
        return [
            int(pid) for pid in re.findall(rf"^{label} (\d+)$", self.progress.read_text(), re.M)
        ]

    def sidelight(self, *arguments, wrapper=(), **options):
        return run([*self.node.namespace.enter, *wrapper, SIDELIGHT, *arguments], **options)

    def record(self, *arguments):
        command = ["record", "-o", self.path, "--", *self.launch.command, *arguments]
        self.sidelight(*command, wrapper=ISOLATED, env=self.env)
        return Trace(self.path)

    def hang(self, *arguments):
        """Starts the job, and returns its pid in the node once its ranks make no more calls."""
        root = ["sh", "-c", 'echo root $$ >> "$PROGRESS" && exec "$@"', "sh"]
        command = [*ISOLATED, *root, *self.launch.command, *arguments, "--hang"]
        self.job = self.node.start(command, env=self.env)

        def is_hung():
            assert self.job.running, self.job
            return len(self.pids("hung")) == len(RANKS)

        wait_until(is_hung, lambda: f"the ranks of {self.job}")
        return self.pids("root")[0]

    def attach(self, *pids):
        self.sidelight("record", "-o", self.path, "-d", "0.1", "--pid", ",".join(map(str, pids)))
        return Trace(self.path)

    def truth(self):
        """{pid: (rank, role)} of the ranks and the workers that they announced."""
        roles = [(rank, role) for rank in RANKS for role in ("rank", "worker")]
        truth = {pid: (rank, role) for rank, role in roles for pid in self.pids(f"{role}{rank}")}
        assert sorted(truth.values()) == sorted([*roles, (0, "worker"), (1, "worker")])
        return truth

    def check_trace(self, trace):
        """Demands the right ranks and roles, and one job, whose name it returns."""
        truth = self.truth()
        found = {pid: trace.process(pid) for pid in truth}
        shown = {pid: (process["rank"], process["role"]) for pid, process in found.items()}
        assert shown == truth, f"{shown}, not {truth}"
        [job] = {process["job"] for process in found.values()}
        assert re.fullmatch(self.launch.job, job or ""), job
        for process in found.values():
            assert process["world_size"] == len(RANKS), process
            assert process["attributes"]["rank_from"] == self.launch.rank_from, process
        last = {process["pid"]: process for process in trace.info["processes"]}
        ranks = {pid for pid, p in last.items() if p["role"] == "rank" and p["job"] == job}
        assert ranks <= truth.keys(), [last[pid] for pid in ranks - truth.keys()]
        if self.launch.main_is_launcher:
            main = trace.process(self.pids("main")[0])
            assert (main["rank"], main["role"]) == (None, "launcher"), main
        return job

    def check_stacks(self, pid):
        threads = json.loads(self.sidelight("stacks", "--json", "--pid", pid).stdout)["threads"]
        shown = {thread["pid"]: (thread["rank"], thread["role"]) for thread in threads}
        truth = self.truth()
        assert truth.items() <= shown.items(), f"{shown}, not {truth}"
        assert {pid for pid, (_, role) in shown.items() if role == "rank"} <= truth.keys(), shown

    def check_monitor(self, monitor):
        """Demands each rank, under one job, of the metrics and of `top`. Returns the job's name."""
        pids = [self.pids(f"rank{rank}")[0] for rank in RANKS]
        shown = []

        def rows_in_top():
            shown[:] = self.sidelight("top", "--dir", monitor.directory).stdout.splitlines()
            rows = [line.split()[:3] for line in shown if not line.endswith("ended")]
            rows = [row for row in rows if len(row) == 3 and row[2] in map(str, pids)]
            expected = [[str(rank), str(pid)] for rank, pid in zip(RANKS, pids)]
            return [row[1:] for row in rows] == expected and rows

        [start] = {row[0] for row in wait_until(rows_in_top, lambda: "\n".join(shown))}

        def job_in(metrics):
            series = [labels for labels, _ in metrics.find("probed_functions", source="torch")]
            jobs = [{s["job_id"] for s in series if s.get("rank") == str(r)} for r in RANKS]
            jobs = [job for job in set.intersection(*jobs) if job.startswith(start)]
            return next((job for job in jobs if re.fullmatch(self.launch.job, job)), None)

        return job_in(monitor.wait_for(job_in, f"the ranks of {start}"))
