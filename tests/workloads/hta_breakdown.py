"""Prints Holistic Trace Analysis's breakdown of a directory, and how long that took, as JSON."""

import json
import sys
import time

from hta.trace_analysis import TraceAnalysis

start = time.perf_counter()
analysis = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
table = analysis.get_temporal_breakdown(visualize=False).sort_values("rank")
shares = {"idle": "idle_time_pctg", "not computing": "non_compute_time_pctg"}
result = {name: table[column].tolist() for name, column in shares.items()}
print(json.dumps({"seconds": time.perf_counter() - start, **result}))
