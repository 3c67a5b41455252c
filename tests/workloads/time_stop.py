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
    # Just after an attach the tracer is still taking its first stacks. Let it write a few times.
    sizes = set()
    while len(sizes) < 4:
        sizes.add(trace.stat().st_size)
        time.sleep(0.05)
    stopped = time.time()
    tracer.send_signal(signal.SIGINT)
    tracer.communicate()
    detached = time.time() - stopped

info = json.loads(subprocess.check_output([sidelight, "info", "--json", trace]))
assert info["complete"]
complete = trace.stat().st_mtime - stopped  # its last write is the one that completes it
functions = sum(interval["functions"] or 0 for interval in info["coverage"])
print(json.dumps({"complete": complete, "detached": detached, "functions": functions}))
