"""Where things are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SIM = ROOT / "tests/sim"
WORKLOADS = ROOT / "tests/workloads"
SIDELIGHT = Path(os.environ.get("SIDELIGHT", ROOT / "build/sidelight")).resolve()
CACHE = Path(os.environ.get("SIDELIGHT_CACHE", "/var/cache/sidelight"))
SYSTEM_LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
