#include "cli/profile_options.h"

#include "base/memory.h"

#define BOOLEAN "true|false"

#define NO_GPU_SIDE                                                                                \
	"only the host's side of CUDA is seen, not what runs on the GPU; 'sidelight import' reads that from nsys's export"
#define NO_PAGE_FAULTS "there will be no unified-memory page faults"
#define NO_PMU "there will be no CPU or OS event counters"
#define NO_FABRIC "there will be no switch or fabric data, only this host's NIC counters"
#define NO_GRAPHICS "there will be no graphics events"
#define NO_STORAGE "there will be no storage device counters; `stats -r io_sum` has I/O by file"
#define NO_DOMAIN_FILTER "ranges of all NVTX domains are kept"
#define NO_CALLBACK "that command will not be run"
#define NO_ANNOTATIONS "those functions get no ranges; --sample=cpu shows Python frames"

/* clang-format off */
const struct nsys_option nsys_options[] = {
	{ "trace", 't', NSYS_TRACE },
	{ "output", 'o', NSYS_OUTPUT },
	{ "force-overwrite", 'f', NSYS_OVERWRITE, BOOLEAN },
	{ "stats", 0, NSYS_STATS, BOOLEAN },
	{ "export", 0, NSYS_EXPORT },
	{ "env-var", 'e', NSYS_ENVIRONMENT },
	{ "command-file", 0, NSYS_COMMAND_FILE },
	{ "kill", 0, NSYS_KILL, NULL, NOT_KILLED },
	{ "duration", 'd', NSYS_SECONDS, .text = "-d" },
	{ "delay", 'y', NSYS_SECONDS, .text = "--delay" },
	{ "run-as", 0, NSYS_FORWARD, .text = "--run-as" },
	{ "capture-range", 'c', NSYS_FORWARD, "none|cudaProfilerApi|nvtx|hotkey",
	  .text = "--capture-range", .quiet = "none" },
	{ "capture-range-end", 0, NSYS_FORWARD, .text = "--capture-range-end" },
	{ "nvtx-capture", 'p', NSYS_FORWARD, .text = "--nvtx-capture" },
	{ "osrt-threshold", 0, NSYS_NANOSECONDS, .text = "--syscall-threshold" },
	{ "cpuctxsw", 0, NSYS_CONTEXT_SWITCHES, "process-tree|system-wide|none|" BOOLEAN },
	{ "sample", 's', NSYS_SAMPLE, "cpu|process-tree|system-wide|none" },
	{ "python-sampling", 0, NSYS_SAMPLE, BOOLEAN },
	{ "sampling-frequency", 0, NSYS_FORWARD, .text = "--sample-frequency" },
	{ "python-sampling-frequency", 0, NSYS_FORWARD, .text = "--sample-frequency" },
	{ "cudabacktrace", 0, NSYS_BACKTRACES },
	{ "nic-metrics", 0, NSYS_SOURCES, BOOLEAN "|none|lf|hf", .text = "nic" },
	{ "gpu-metrics-devices", 0, NSYS_SOURCES, .text = "gpu",
	  .caveat = "GPU counters are nvidia-smi's, for all GPUs: no SM or tensor core activity" },
	{ "pytorch", 0, NSYS_SOURCES, .text = "nvtx,torch,python",
	  .caveat = "ranges show steps, data loading, forward, backward, the optimizer and "
		    "record_function labels, but not every operator or module" },
	{ "nccl-trace", 0, NSYS_SOURCES, .text = "nccl" },
	{ "syscall", 0, NSYS_SOURCES, "none|process-tree|pid-namespace", .text = "syscall" },
	{ "osrt-file-access", 0, NSYS_SOURCES, BOOLEAN, .text = "syscall" },
	{ "cuda-trace-all-apis", 0, NSYS_SOURCES, BOOLEAN, .text = "cuda,cuda-poll" },
	{ "dry-run", 0, NSYS_DRY_RUN, BOOLEAN, .implied = "true" },
	{ "help", 'h', NSYS_HELP, .implied = "" },

	/* Sidelight always does these, or has no such cost to tune. */
	{ "trace-fork-before-exec", 0, NSYS_NOTHING, BOOLEAN },
	{ "cuda-memory-usage", 0, NSYS_NOTHING, BOOLEAN },
	{ "python-backtrace", 0, NSYS_NOTHING, "cuda|none", .implied = "cuda" },
	{ "resolve-symbols", 0, NSYS_NOTHING, BOOLEAN },
	{ "backtrace", 'b', NSYS_NOTHING, "auto|lbr|fp|dwarf|none" },
	{ "samples-per-backtrace", 0, NSYS_NOTHING },
	{ "sampling-trigger", 0, NSYS_NOTHING },
	{ "cuda-flush-interval", 0, NSYS_NOTHING },
	{ "flush-on-cudaprofilerstop", 0, NSYS_NOTHING, BOOLEAN },
	{ "osrt-backtrace-stack-size", 0, NSYS_NOTHING },
	{ "osrt-backtrace-depth", 0, NSYS_NOTHING },

	/* These have no counterpart. */
	{ "start-later", 'Y', NSYS_NOTHING, BOOLEAN, "there is no `start` command, so the capture "
	  "begins at once. Use --delay, or attach later with `sidelight record --pid`" },
	{ "stop-on-exit", 'x', NSYS_NOTHING, BOOLEAN,
	  "the capture ends with the command", .quiet = "true" },
	{ "wait", 0, NSYS_NOTHING, "primary|all",
	  "descendants that outlive the command are not waited for", .quiet = "primary" },
	{ "show-output", 'w', NSYS_NOTHING, BOOLEAN,
	  "the command's output is still shown, and is not stored", .quiet = "true" },
	{ "inherit-environment", 'n', NSYS_NOTHING, BOOLEAN,
	  "the command keeps its environment; start it with `env -i`", .quiet = "true" },
	{ "session-new", 0, NSYS_NOTHING, NULL,
	  "there are no sessions; a signal stops the capture" },
	{ "auto-report-name", 0, NSYS_NOTHING, BOOLEAN, "the name comes from --output alone" },
	{ "after-collection-start", 0, NSYS_NOTHING, NULL, NO_CALLBACK },
	{ "after-report-ready", 0, NSYS_NOTHING, NULL, NO_CALLBACK },
	{ "cuda-trace-scope", 0, NSYS_NOTHING, "process-tree|system-wide",
	  "only the command's processes are traced; leave out the command for all", .quiet = "process-tree" },
	{ "cuda-event-trace", 0, NSYS_NOTHING, "auto|" BOOLEAN, NO_GPU_SIDE },
	{ "cuda-graph-trace", 0, NSYS_NOTHING, NULL, NO_GPU_SIDE },
	{ "gpuctxsw", 0, NSYS_NOTHING, BOOLEAN, "there will be no GPU context switches" },
	{ "cuda-um-cpu-page-faults", 0, NSYS_NOTHING, BOOLEAN, NO_PAGE_FAULTS },
	{ "cuda-um-gpu-page-faults", 0, NSYS_NOTHING, BOOLEAN, NO_PAGE_FAULTS },
	{ "gpu-metrics-frequency", 0, NSYS_NOTHING, NULL,
	  "GPU counters come at nvidia-smi's slower pace" },
	{ "gpu-metrics-set", 0, NSYS_NOTHING, NULL, "GPU counters are nvidia-smi's one set" },
	{ "gpu-video-devices", 0, NSYS_NOTHING, NULL, "there will be no video engine events" },
	{ "sampling-period", 0, NSYS_NOTHING, NULL,
	  "samples follow a timer, not cycles; see --sampling-frequency" },
	{ "osrt-backtrace-threshold", 0, NSYS_NOTHING, NULL,
	  "system calls get no stacks by their duration" },
	{ "debug-symbols", 0, NSYS_NOTHING, NULL,
	  "symbols are not looked for in those directories" },
	{ "nvtx-domain-include", 0, NSYS_NOTHING, NULL, NO_DOMAIN_FILTER },
	{ "nvtx-domain-exclude", 0, NSYS_NOTHING, NULL, NO_DOMAIN_FILTER },
	{ "python-functions-trace", 0, NSYS_NOTHING, NULL, NO_ANNOTATIONS },
	{ "dask", 0, NSYS_NOTHING, NULL, NO_ANNOTATIONS },
	{ "mpi-impl", 0, NSYS_NOTHING, NULL,
	  "there will be no MPI calls, only each process's rank" },
	{ "enable", 0, NSYS_NOTHING, NULL,
	  "plugins are not loaded, so their data will be missing" },
	{ "ftrace", 0, NSYS_NOTHING, NULL, "there will be no ftrace events" },
	{ "ftrace-keep-user-config", 0, NSYS_NOTHING, BOOLEAN, "there will be no ftrace events" },
	{ "event-sample", 0, NSYS_NOTHING, NULL, NO_PMU },
	{ "event-sampling-frequency", 0, NSYS_NOTHING, NULL, NO_PMU },
	{ "event-sampling-interval", 0, NSYS_NOTHING, NULL, NO_PMU },
	{ "event-sampling-multiplex-interval", 0, NSYS_NOTHING, NULL, NO_PMU },
	{ "cpu-core-events", 0, NSYS_NOTHING, NULL, NO_PMU },
	{ "cpu-core-metrics", 0, NSYS_NOTHING, NULL, NO_PMU },
	{ "cpu-socket-events", 0, NSYS_NOTHING, NULL, NO_PMU },
	{ "cpu-socket-metrics", 0, NSYS_NOTHING, NULL, NO_PMU },
	{ "os-events", 0, NSYS_NOTHING, NULL, NO_PMU },
	{ "storage-metrics", 0, NSYS_NOTHING, NULL, NO_STORAGE, .implied = "true" },
	{ "storage-devices", 0, NSYS_NOTHING, NULL, NO_STORAGE },
	{ "ib-net-info-devices", 0, NSYS_NOTHING, NULL, NO_FABRIC },
	{ "ib-net-info-files", 0, NSYS_NOTHING, NULL, NO_FABRIC },
	{ "ib-net-info-output", 0, NSYS_NOTHING, NULL, NO_FABRIC },
	{ "ib-switch-congestion-devices", 0, NSYS_NOTHING, NULL, NO_FABRIC },
	{ "ib-switch-congestion-nic-device", 0, NSYS_NOTHING, NULL, NO_FABRIC },
	{ "ib-switch-congestion-percent", 0, NSYS_NOTHING, NULL, NO_FABRIC },
	{ "ib-switch-congestion-threshold-high", 0, NSYS_NOTHING, NULL, NO_FABRIC },
	{ "ib-switch-metrics-devices", 0, NSYS_NOTHING, NULL, NO_FABRIC },
	{ "ib-switch-metrics-nic-device", 0, NSYS_NOTHING, NULL, NO_FABRIC },
	{ "hotkey-capture", 0, NSYS_NOTHING, NULL, "no key starts or stops the capture" },
	{ "duration-frames", 0, NSYS_NOTHING, NULL, NO_GRAPHICS },
	{ "start-frame-index", 0, NSYS_NOTHING, NULL, NO_GRAPHICS },
	{ "opengl-gpu-workload", 0, NSYS_NOTHING, BOOLEAN, NO_GRAPHICS },
	{ "vulkan-gpu-workload", 0, NSYS_NOTHING, NULL, NO_GRAPHICS },
};

#define ONLY_LAUNCHES "its calls will be missing; the kernels that it launches show under cuda"
#define NO_CALLS "its calls will be missing"

const struct nsys_api nsys_apis[] = {
	{ "none" },
	{ "cuda", "cuda" },
	{ "cuda-sw", "cuda" },
	{ "cuda-hw", "cuda", NO_GPU_SIDE },
	/* nsys shows NCCL's calls through NVTX ranges that NCCL itself pushes. */
	{ "nvtx", "nvtx,nccl" },
	{ "osrt", "syscall" },
	{ "syscall", "syscall" },
	{ "nccl", "nccl" },
	{ "cublas", "cublas" },
	{ "cublas-verbose", "cublas" },
	{ "cudnn", "cudnn" },
	{ "cudnn-verbose", "cudnn" },
	{ "python-gil", "python-gil" },
	{ "ucx", "verbs", NO_CALLS "; the verbs calls that it makes are traced" },
	{ "cusolver", NULL, ONLY_LAUNCHES },
	{ "cusolver-verbose", NULL, ONLY_LAUNCHES },
	{ "cusparse", NULL, ONLY_LAUNCHES },
	{ "cusparse-verbose", NULL, ONLY_LAUNCHES },
	{ "openacc", NULL, ONLY_LAUNCHES },
	{ "mpi", NULL, NO_CALLS },
	{ "oshmem", NULL, NO_CALLS },
	{ "openmp", NULL, NO_CALLS },
	{ "gds", NULL, NO_CALLS },
	{ "nvvideo", NULL, NO_CALLS },
	{ "opengl", NULL, NO_GRAPHICS },
	{ "opengl-annotations", NULL, NO_GRAPHICS },
	{ "vulkan", NULL, NO_GRAPHICS },
	{ "vulkan-annotations", NULL, NO_GRAPHICS },
};
/* clang-format on */

const size_t nsys_option_count = ARRAY_SIZE(nsys_options);
const size_t nsys_api_count = ARRAY_SIZE(nsys_apis);
