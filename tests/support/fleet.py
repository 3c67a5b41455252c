"""The tools that deploy/ is checked with. Prometheus is unpacked, so that no service starts."""

import contextlib
import json
import re
import shutil
import socket
import urllib.parse
import urllib.request

from . import provision
from .cache import cached
from .paths import ROOT
from .process import Job, run

DEPLOY = ROOT / "deploy"


def prometheus_tool(name):
    def fill(directory):
        download = ["apt-get", "download", "prometheus"]
        if run(download, cwd=directory, status=None).returncode:
            run(["apt-get", "update"])
            run(download, cwd=directory)
        [package] = directory.glob("*.deb")
        run(["dpkg", "-x", package, directory])
        package.unlink()

    return cached("debian/prometheus", "prometheus", fill) / "usr/bin" / name


def kubernetes_validate():
    """It carries Kubernetes's schemas."""
    return (
        provision.venv("kubernetes", "--no-compile", "kubernetes-validate==1.37.0")
        / "bin/kubernetes-validate"
    )


def prefetch():
    provision.apt("tmux", "strace", "iproute2", "systemd")
    prometheus_tool("promtool")
    kubernetes_validate()


def capabilities():
    """Those that the systemd unit grants for every kernel, without CAP_."""
    unit = (DEPLOY / "sidelight.service").read_text()
    return re.findall(r"CAP_(\w+)", re.search(r"^CapabilityBoundingSet=.*", unit, re.M)[0])


def with_only(names):
    """A prefix that runs a command as root with just these capabilities, and no way to more."""
    bounding = ",".join(["-all", *(f"+{name.lower()}" for name in names)])
    return ["setpriv", "--no-new-privs", "--inh-caps=-all", f"--bounding-set={bounding}"]


@contextlib.contextmanager
def prometheus(directory, port):
    """Runs the shipped configuration, sped up, on one monitor. Yields ask(endpoint, **form)."""
    configuration = directory / "prometheus.yml"
    configuration.write_text((DEPLOY / "prometheus.yml").read_text().replace("15s", "500ms"))
    shutil.copy(DEPLOY / "alerts.yml", directory)
    (directory / "targets.json").write_text(json.dumps([{"targets": [f"127.0.0.1:{port}"]}]))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(endpoint, **form):
        url = f"http://{address}/api/v1/{endpoint}?{urllib.parse.urlencode(form)}"
        with direct.open(url, timeout=60) as response:
            return json.load(response)["data"]

    options = [f"--config.file={configuration}", f"--storage.tsdb.path={directory}/data"]
    with Job([prometheus_tool("prometheus"), *options, f"--web.listen-address={address}"]) as job:
        job.expect("Server is ready", stream="stderr")
        yield ask
