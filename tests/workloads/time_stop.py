"""time_stop.py SIDELIGHT JOB...: attaches to a job once it prints a line, and times a stop."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sidelight, *command = sys.argv[1:]
trace = Path(tempfile.mkdtemp()) / "stop.sltrace"
with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
    job.stdout.readline()
    record = [sidelight, "record", "-o", trace, "--pid", str(job.pid)]
    tracer = subprocess.Popen(record, stderr=subprocess.PIPE, text=True)
    next(line for line in tracer.stderr if "recording" in line)
    stopped = time.monotonic()
    tracer.send_signal(signal.SIGINT)
    next(line for line in tracer.stderr if "wrote" in line)
    complete, size = time.monotonic() - stopped, trace.stat().st_size
    tracer.communicate()
    detached = time.monotonic() - stopped

info = json.loads(subprocess.check_output([sidelight, "info", "--json", trace]))
assert info["complete"] and trace.stat().st_size == size, "the trace was not yet complete"
functions = sum(interval["functions"] or 0 for interval in info["coverage"])
print(json.dumps({"complete": complete, "detached": detached, "functions": functions}))
