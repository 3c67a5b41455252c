"""A cluster of hosts that are namespaces, with Debian's own OpenSSH and Slurm running on them.

The servers are unpacked into the cache rather than installed, which would start them on the real
machine. Each host has its own network, name, pids, /run and /etc. Nothing listens outside them.
"""

import contextlib
import functools
import os
import shutil
import tempfile
from pathlib import Path

from . import provision, pytorch
from .paths import SIDELIGHT, WORKLOADS
from .process import Job, run, wait_until

LIBRARIES = ["openssh-client", "libwrap0", "slurm-wlm-basic-plugins", "libfaketime", "iproute2"]

# The trainer may use sudo, and the guest may not. The stranger's key is not accepted.
USERS = {"root": 0, "trainer": 61001, "guest": 61002, "stranger": 61003, "sshd": 61004}
# No host has the last of these addresses.
ADDRESSES = {name: f"10.77.0.{at}" for at, name in enumerate(["head", "n1", "n2", "n3", "n9"], 1)}
BANNER = "Welcome! \036SL is no message."
SLURM_CONF = """\
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthType=auth/munge
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurm
SlurmctldPidFile=/run/c.pid
SlurmdPidFile=/run/d.pid
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
SchedulerParameters=batch_sched_delay=0
NodeName={nodes} CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


@functools.cache
def servers():
    provision.apt(*LIBRARIES, "sudo")
    # Slurm's programs need the very release of its installed plugins.
    release = run(["dpkg-query", "-Wf${Version}", "slurm-wlm-basic-plugins"]).stdout
    slurm = [f"{name}={release}" for name in ("slurm-client", "slurmctld", "slurmd")]
    return provision.unpacked("servers", "openssh-server", "munge", *slurm)


def prefetch():
    servers()


class Host(Job):
    """Everything on it dies with it. `enter` is a command prefix."""

    def __init__(self, name, directory):
        setup = (
            'hostname "$0" && ip link set lo up && mount -t tmpfs -o mode=755 run /run && '
            "mkdir /run/sshd /run/munge /run/slurm && mkdir -m 1777 /run/tmp && "
            "mount -t sysfs sys /run/slurm && mount --bind /run/slurm/class/net /sys/class/net && "
            'umount /run/slurm && mount -t overlay etc -o "lowerdir=$1/etc:/etc" /etc && '
            "echo ready && while read -r _; do :; done"
        )
        # bash, as the first process, reaps the orphans.
        namespaces = ["--net", "--uts", "--ipc", "--pid", "--kill-child", "--mount-proc"]
        super().__init__(["unshare", *namespaces, "bash", "-c", setup, name, directory])
        self.expect("ready")
        self.name = name
        self.init = int(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text())
        self.root = Path(f"/proc/{self.init}/root")
        path = f"{servers()}/usr/bin:{servers()}/usr/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
        self.enter = ["nsenter", f"--target={self.init}", "--net", "--uts", "--ipc", "--pid"]
        self.enter += ["--mount", f"--wdns={directory}/work", "env", f"PATH={path}"]
        self.enter += ["TMPDIR=/run/tmp", "env", "-u", "SSH_AUTH_SOCK"]

    def run(self, *command, **options):
        return run([*self.enter, *command], **options)

    def start(self, *command, **options):
        return Job([*self.enter, *command], **options)

    def processes(self):
        """The name of each that is alive, by its pid on this host."""
        found = {}
        for stat in self.root.glob("proc/[0-9]*/stat"):
            with contextlib.suppress(OSError):
                name, rest = stat.read_text().split("(", 1)[1].rsplit(") ", 1)
                if rest[0] != "Z":
                    found[int(stat.parent.name)] = name
        return found

    def tracers(self):
        return [pid for pid, name in self.processes().items() if name == "sidelight"]

    def signal_tracer(self, number):
        [pid] = self.tracers()
        self.run("bash", "-c", f"kill -{int(number)} {pid}")

    def wait_until_clean(self):
        """No agent, no shell that started one, and no file of theirs."""

        def left():
            names = {"sidelight", "sh", "head", "timeout", "sudo", "ssh"}
            running = [name for name in self.processes().values() if name in names]
            return running + [path.name for path in self.root.glob("run/tmp/sidelight*")]

        wait_until(lambda: not left(), lambda: f"the end of {left()} on {self.name}")


def as_user(name):
    uid = USERS[name]
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


class Cluster(contextlib.ExitStack):
    """`head`, from which commands are given, and the nodes. Logins to n2 see a wrong clock."""

    SKEW = 90

    def __init__(self, nodes=("n1", "n2", "n3")):
        super().__init__()
        self.names = nodes

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.directory = Path(tempfile.mkdtemp(prefix="sidelight-test-"))
            self.callback(shutil.rmtree, self.directory)
            self.work = self.directory / "work"
            self._configure()
            self.head = self._boot("head")
            self.head.run("ip", "link", "add", "switch", "up", "type", "bridge")
            self.head.run("ip", "address", "add", f"{ADDRESSES['head']}/24", "dev", "switch")
            self.nodes = {name: self._add_node(name) for name in self.names}
            on_failure.pop_all()
        return self

    def _write(self, name, text, mode=0o644):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)

    def _configure(self):
        directory = self.directory
        directory.chmod(0o755)
        self.work.mkdir()
        self.work.chmod(0o1777)
        # Other users may not be able to enter the checkout.
        self.sidelight = shutil.copy(SIDELIGHT, directory / "sidelight")
        users = USERS.items()
        passwd = "".join(f"{u}:*:{n}:{n}::{directory}/home/{u}:/bin/bash\n" for u, n in users)
        self._write("etc/passwd", passwd)
        self._write("etc/group", "".join(f"{user}:x:{uid}:\n" for user, uid in users))
        self._write(
            "etc/sudoers", "Defaults use_pty,!pam_acct_mgmt\ntrainer ALL=NOPASSWD: ALL\n", 0o440
        )
        hosts = {"localhost": "127.0.0.1", **ADDRESSES}.items()
        self._write("etc/hosts", "".join(f"{address} {name}\n" for name, address in hosts))
        self._write("etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")
        run(["ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", directory / "key"])
        secret, public = (directory / "key").read_text(), (directory / "key.pub").read_text()
        self._write("etc/ssh/ssh_config", "")
        self._write("etc/ssh/ssh_known_hosts", f"* {public}")
        for user, uid in users:
            self._write(f"home/{user}/.bashrc", f"printf '{BANNER}'\necho 'No mail.' >&2\n")
            self._write(f"home/{user}/.ssh/id_ed25519", secret, 0o600)
            self._write(f"home/{user}/.ssh/authorized_keys", "" if user == "stranger" else public)
            run(["chown", "-R", f"{uid}:{uid}", directory / "home" / user])

    def _boot(self, name):
        return self.enter_context(Host(name, self.directory))

    def _add_node(self, name):
        node = self._boot(name)
        peer = ["peer", "name", "eth0", "netns", node.init]
        run(["ip", "link", "add", name, "netns", self.head.init, "type", "veth", *peer])
        self.head.run("ip", "link", "set", name, "master", "switch", "up")
        node.run("ip", "address", "add", f"{ADDRESSES[name]}/24", "dev", "eth0")
        node.run("ip", "link", "set", "eth0", "up")
        variables = "TMPDIR=/run/tmp"
        if name == "n2":
            library = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"))
            variables += f" LD_PRELOAD={library} FAKETIME=+{self.SKEW}s DONT_FAKE_MONOTONIC=1"
            variables += " FAKETIME_DISABLE_SHM=1 FAKETIME_FORCE_MONOTONIC_FIX=0"
        settings = ["StrictModes=no", "PasswordAuthentication=no", f"SetEnv={variables}"]
        sshd = [servers() / "usr/sbin/sshd", "-De", "-f/dev/null", f"-h{self.directory}/key"]
        server = self.enter_context(node.start(*sshd, *(f"-o{each}" for each in settings)))
        server.expect("Server listening", stream="stderr")
        return node

    @contextlib.contextmanager
    def unplugged(self, name):
        """The node runs on, and nothing passes to or from it."""
        self.head.run("ip", "link", "set", name, "nomaster")
        try:
            yield
        finally:
            self.head.run("ip", "link", "set", name, "master", "switch")
            for host in (self.head, *self.nodes.values()):
                if host.running:
                    host.run("ip", "neighbour", "flush", "all")

    def command(self, *arguments, user="root"):
        return [*as_user(user), self.sidelight, *arguments]

    def ask(self, *arguments, user="root", **options):
        """Runs `sidelight` on the head."""
        return self.head.run(*self.command(*arguments, user=user), **options)

    def start_slurm(self):
        """Returns once every node takes jobs."""
        directory = self.directory
        nodes = ",".join(self.nodes)
        self._write("slurm.conf", SLURM_CONF.format(nodes=nodes))
        self._write("munge.key", os.urandom(32).hex(), 0o600)
        for host in (self.head, *self.nodes.values()):
            host.enter.append(f"SLURM_CONF={directory}/slurm.conf")
            files = ["--pid-file=/run/munge/pid", "--seed-file=/run/munge/seed"]
            self.enter_context(
                host.start("munged", "-Ff", f"--key-file={directory}/munge.key", *files)
            )
            wait_until(lambda h=host: (h.root / "run/munge/munge.socket.2").exists(), "munged")
        controller = self.enter_context(self.head.start("slurmctld-wlm", "-Dc"))
        controller.expect("Running as primary controller", stream="stderr")
        for node in self.nodes.values():
            daemon = node.start("slurmd-wlm", "-D", "-d", servers() / "usr/sbin/slurmstepd-wlm")
            self.enter_context(daemon).expect(" started on ", stream="stderr")
        states = ["sinfo", "--noheader", "--format=%T"]
        wait_until(lambda: self.head.run(*states).stdout == "idle\n", "idle nodes")


class Training(contextlib.ExitStack):
    """torchrun with two ranks on each of n1 and n2. `trouble` has the last rank misbehave."""

    RANKS = 4

    def __init__(self, cluster):
        super().__init__()
        self.cluster = cluster
        self.control = Path(tempfile.mkdtemp(dir=cluster.work))
        self.control.chmod(0o777)
        self.script = shutil.copy(WORKLOADS / "steered.py", self.control)
        os.mkfifo(self.control / "gate")
        self.environment = {**pytorch.ENVIRONMENT, "GLOO_SOCKET_IFNAME": "eth0"}

    def torchrun(self, node_rank):
        place = ["--nnodes=2", f"--node-rank={node_rank}", "--master-addr=n1", "--nproc-per-node=2"]
        return [pytorch.python().with_name("torchrun"), *place, self.script, self.control]

    def start(self):
        for number, name in enumerate(["n1", "n2"]):
            node = self.cluster.nodes[name]
            self.callback(self._end_ranks, node)
            self.enter_context(node.start(*self.torchrun(number), env=self.environment))
        self.wait_for_steps()

    def submit(self, user):
        """Starts it as a batch job of Slurm's, and returns that job's id."""
        task = " ".join(map(str, self.torchrun("$SLURM_NODEID")))
        batch = ["sbatch", "--parsable", "--nodelist=n1,n2", "--nodes=2", "--ntasks-per-node=1"]
        batch += ["--cpus-per-task=2", f"--output={self.control}/log"]
        script = f"#!/bin/bash\nsrun bash -c 'exec {task}'\n"
        head = self.cluster.head
        job = head.run(*as_user(user), *batch, input=script, env=self.environment).stdout.strip()
        for name in ("n1", "n2"):
            self.callback(self._end_ranks, self.cluster.nodes[name])
        self.callback(head.run, "scancel", job)
        self.wait_for_steps()
        return job

    @staticmethod
    def _end_ranks(node):
        """They have sessions of their own."""

        def ranks():
            names = node.processes() if node.running else {}
            return [pid for pid, name in names.items() if name.startswith(("py", "pt_", "torch"))]

        if ranks():
            node.run("bash", "-c", 'kill -KILL "$@"', "kill", *ranks(), status=None)
        wait_until(lambda: not ranks(), "the end of the ranks")

    @property
    def steps(self):
        counter = self.control / "steps"
        return counter.stat().st_size if counter.exists() else 0

    def wait_for_steps(self, count=3):
        wanted = self.steps + count
        wait_until(lambda: self.steps >= wanted, f"{count} more steps")

    @contextlib.contextmanager
    def trouble(self, kind):
        """`late` or `stuck`."""
        (self.control / kind).touch()
        if kind == "stuck":
            wait_until((self.control / "is-stuck").exists, "the rank to be stuck")
        else:
            self.wait_for_steps()
        try:
            yield
        finally:
            (self.control / kind).unlink()
            if kind == "stuck":
                (self.control / "is-stuck").unlink()
                os.close(os.open(self.control / "gate", os.O_RDWR | os.O_NONBLOCK))
