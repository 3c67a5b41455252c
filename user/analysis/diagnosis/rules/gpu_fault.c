/*
 * gpu_fault: the driver reported an error or a defect, or a GPU was slowed down by heat or power.
 * An error that an application caused is a cuda_error instead, so that nobody drains a healthy host
 * for it.
 */
#include <inttypes.h>
#include <stdio.h>

#include "analysis/diagnosis/context.h"
#include "analysis/diagnosis/gpus.h"
#include "analysis/diagnosis/xid.h"

#define THROTTLED_SHARE 0.1 /* of the readings */
/*
 * A busy GPU is at its power cap by design. It is at fault if it is this much slower than the rest.
 */
#define SLOW_CLOCK 0.85
/* The log's line can be stamped after the failures that the error has caused. */
#define LOG_DELAY NS_PER_S
/* An application's Xid this soon after an error of the same GPU is taken for its consequence. */
#define AFTERMATH (60 * NS_PER_S)

static const struct {
	enum gpu_counter counter;
	const char *cause, *phrase, *advice;
} throttles[] = {
	{ GPU_THERMAL, "thermal", "by heat",
	  "Check this host's cooling; until then, keep jobs off it." },
	{ GPU_POWER_BRAKE, "power", "by its hardware's brake",
	  "Check this host's power supplies and cables." },
	{ GPU_POWER_CAP, "power", "by its power cap",
	  "Compare its power limit (nvidia-smi -q -d POWER) with the others'." },
};

/* clang-format off */
/* A defect that was there before the trace began may have nothing to do with the job. */
static const struct {
	enum severity if_new, if_old;
	const char *cause, *phrase, *advice;
} defects[GPU_DEFECTS] = {
	[GPU_ECC_UNCORRECTED] = { SEVERITY_ERROR, SEVERITY_INFO, "ecc",
		"has had memory errors that ECC could not correct",
		"Reset this GPU. If they return, run NVIDIA's diagnostics (dcgmi diag) on it." },
	[GPU_REMAP_PENDING] = { SEVERITY_WARNING, SEVERITY_WARNING, "remap_pending",
		"has bad memory rows that wait to be remapped", "Reset this GPU when it is next idle." },
	[GPU_REMAP_FAILED] = { SEVERITY_ERROR, SEVERITY_WARNING, "remap_failed",
		"has bad memory rows that could not be remapped", HOST_ADVICE },
	[GPU_NEEDS_RECOVERY] = { SEVERITY_ERROR, SEVERITY_WARNING, "recovery_action",
		"needs recovery, says its driver",
		"Keep jobs off this host until that action has been taken." },
};
/* clang-format on */

#define INDEX_SIZE 12

/* The host's index of a CUDA device. CUDA_VISIBLE_DEVICES may hold UUIDs, which give none. */
static bool index_of(const struct job_process *process, int32_t ordinal, char index[INDEX_SIZE])
{
	const char *list = process->visible_devices;
	size_t length;

	if (!*list)
		return snprintf(index, INDEX_SIZE, "%d", ordinal) > 0 && ordinal >= 0;
	for (int32_t i = 0; strchr(process->visible_devices, ',') && i < ordinal; i++) {
		list = strchr(list, ',');
		if (!list++)
			return false;
	}
	length = strcspn(list, ",");
	text_copy(index, MIN(length + 1, INDEX_SIZE), list);
	return length && length < INDEX_SIZE && strspn(list, "0123456789") == length;
}

static bool is_device(const struct job_process *process, int32_t ordinal, const char *device)
{
	char index[INDEX_SIZE];

	return index_of(process, ordinal, index) && strcmp(index, device) == 0;
}

/* A rank often touches device 0 beside its own, so among several its local rank decides. */
static bool find_own_gpu(const struct job_process *process, char index[INDEX_SIZE])
{
	int32_t ordinal = process->local_rank;

	if (__builtin_popcountll(process->gpus) == 1)
		ordinal = __builtin_ctzll(process->gpus);
	else if (process->gpus && (ordinal < 0 || ordinal >= 64 || !(process->gpus >> ordinal & 1)))
		return false;
	if (process->rank_count > 1 || (ordinal < 0 && strchr(process->visible_devices, ',')))
		return false;
	return index_of(process, ordinal, index);
}

const struct device *gpu_of(const struct job_process *process)
{
	char index[INDEX_SIZE];

	return find_own_gpu(process, index) ? map_find_text(&process->host->gpus, index) : NULL;
}

const char *say_gpu_index(struct report *report, const struct job_process *process)
{
	char index[INDEX_SIZE];

	return find_own_gpu(process, index) ? say(report, "%s", index) : "";
}

/* One that was not seen to choose its devices uses, by convention, that of its local rank. */
static bool uses_gpu(const struct job_process *process, const char *device)
{
	for (int32_t ordinal = 0; ordinal < 64; ordinal++) {
		if ((process->gpus >> ordinal & 1) && is_device(process, ordinal, device))
			return true;
	}
	return !process->gpus && is_device(process, process->local_rank, device);
}

/* NULL unless exactly one rank fits. */
static const struct job_process *user_of(const struct job_host *host, const char *device,
					 int64_t time)
{
	const struct job_process *found = NULL;
	struct job_process **process;

	map_for_each(process, &host->by_pid) {
		if (!(*process)->progress_count ||
		    ((*process)->ended && (*process)->end < time - LOG_DELAY) ||
		    !uses_gpu(*process, device))
			continue;
		if (found)
			return NULL;
		found = *process;
	}
	return found;
}

static struct finding *add_fault(struct report *report, const struct job_host *host,
				 const char *rule, enum severity severity, const char *cause,
				 const char *device, const struct job_process *process)
{
	struct finding *finding = add_finding(report, rule, severity, cause, process);

	finding->host = say(report, "%s", host->name);
	finding->summary = say(report, "GPU %s of %s%s", device, host->name,
			       process ? say(report, " (%s)", say_who(report, process)) : "");
	fact_text(report, finding, "gpu", device);
	return finding;
}

static bool follows_hardware_error(const struct job_host *host, const struct event *event)
{
	vec_for_each(other, &host->xids) {
		const struct xid *xid = xid_of(*other);

		if ((*other)->type->id == TYPE_XID && xid->origin == XID_HARDWARE &&
		    xid->severity == SEVERITY_ERROR && (*other)->ts >= event->ts - AFTERMATH &&
		    (*other)->ts - LOG_DELAY <= event->ts &&
		    strcmp(event_label(*other, FIELD_DEVICE), event_label(event, FIELD_DEVICE)) ==
			    0)
			return true;
	}
	return false;
}

static void report_xid(struct report *report, const struct job_host *host,
		       const struct event *event)
{
	const struct job_process *process = host_process(host, event_int(event, FIELD_PID, -1));
	int64_t number = event_int(event, FIELD_XID, -1);
	const char *device = event_label(event, FIELD_DEVICE), *blame = "";
	const struct xid *xid = xid_of(event);
	struct finding *finding;

	if (!process)
		process = user_of(host, device, event->ts);
	if (xid->origin == XID_HARDWARE) {
		finding = add_fault(report, host, "gpu_fault", xid->severity, XID_HARDWARE_CAUSE,
				    device, process);
		finding->advice = xid->advice;
	} else if (follows_hardware_error(host, event)) {
		finding = add_fault(report, host, "cuda_error", SEVERITY_INFO,
				    XID_APPLICATION_CAUSE, device, process);
		blame = " It came with another error of this GPU, which is the likely cause.";
	} else {
		/* Without a process it may well be another job's. */
		finding = add_fault(report, host, "cuda_error",
				    process || xid->severity != SEVERITY_ERROR ? xid->severity
									       : SEVERITY_WARNING,
				    XID_APPLICATION_CAUSE, device, process);
		finding->advice = xid->advice;
		blame = " This points to an application, not to the hardware.";
	}
	finding_began(finding, event->ts - LOG_DELAY,
		      xid->origin == XID_HARDWARE ? PRECEDENCE_HARDWARE : PRECEDENCE_UNEXPLAINED);
	finding->since = event->ts;
	finding->summary = say(report, "%s reported Xid %" PRId64 ": %s.%s", finding->summary,
			       number, xid->meaning, blame);
	fact_number(finding, "xid", number);
	fact_text(report, finding, "pci", event_label(event, FIELD_PCI));
	fact_text(report, finding, "message", event_label(event, FIELD_MESSAGE));
}

/* A switch serves all GPUs of its host, so no rank is named. */
static void report_sxid(struct report *report, const struct job_host *host,
			const struct event *event)
{
	int64_t fatal = event_int(event, FIELD_FATAL, -1);
	enum severity severity = fatal > 0 ? SEVERITY_ERROR
				 : fatal   ? SEVERITY_WARNING
					   : SEVERITY_INFO;
	struct finding *finding = add_finding(report, "gpu_fault", severity, "sxid", NULL);

	finding->host = say(report, "%s", host->name);
	finding_began(finding, event->ts - LOG_DELAY, PRECEDENCE_HARDWARE);
	finding->since = event->ts;
	finding->summary = say(report, "The NVLink switch %s of %s reported SXid %" PRId64 ": %s.",
			       event_label(event, FIELD_DEVICE), host->name,
			       event_int(event, FIELD_SXID, -1), event_label(event, FIELD_MESSAGE));
	finding->advice =
		fatal > 0 ? HOST_ADVICE
			  : "If it recurs, look this number up in NVIDIA's Fabric Manager guide.";
	fact_text(report, finding, "switch", event_label(event, FIELD_DEVICE));
	fact_number(finding, "sxid", event_int(event, FIELD_SXID, -1));
	fact_text(report, finding, "pci", event_label(event, FIELD_PCI));
	fact_text(report, finding, "message", event_label(event, FIELD_MESSAGE));
}

static void report_defect(struct report *report, const struct job_host *host,
			  const struct device *gpu, enum gpu_defect kind)
{
	const struct defect *defect = &gpu->defects[kind];
	struct finding *finding =
		add_fault(report, host, "gpu_fault",
			  defect->is_new ? defects[kind].if_new : defects[kind].if_old,
			  defects[kind].cause, gpu->name, user_of(host, gpu->name, defect->since));

	finding_began(finding, defect->since - LOG_DELAY, PRECEDENCE_HARDWARE);
	finding->since = defect->since;
	finding->summary = say(report, "%s %s%s%s.%s", finding->summary, defects[kind].phrase,
			       kind == GPU_NEEDS_RECOVERY ? ": " : "",
			       kind == GPU_NEEDS_RECOVERY ? gpu->recovery_action : "",
			       defect->is_new ? "" : " That was so from the first reading.");
	finding->advice = defects[kind].advice;
	fact_text(report, finding, "pci", gpu->pci);
	if (kind == GPU_ECC_UNCORRECTED)
		fact_number(finding, "ecc_uncorrected", defect->count);
	if (kind == GPU_NEEDS_RECOVERY)
		fact_text(report, finding, "recovery_action", gpu->recovery_action);
}

static int64_t mean_of(const struct reading *total, enum gpu_counter counter)
{
	return total->sums[counter] / MAX(total->count, 1);
}

static void report_throttling(struct report *report, const struct job_host *host,
			      const struct device *gpu, int64_t best_clock)
{
	struct reading total = device_total(gpu);
	int64_t clock = mean_of(&total, GPU_SM_MHZ);

	for (size_t i = 0; i < ARRAY_SIZE(throttles); i++) {
		int64_t count = total.sums[throttles[i].counter];
		struct finding *finding;

		if (count < 2 || (double)count < THROTTLED_SHARE * (double)total.count ||
		    (throttles[i].counter == GPU_POWER_CAP &&
		     (double)clock >= SLOW_CLOCK * (double)best_clock))
			continue;
		finding = add_fault(report, host, "gpu_fault", SEVERITY_WARNING, throttles[i].cause,
				    gpu->name, user_of(host, gpu->name, total.start));
		finding_began(finding, total.start, PRECEDENCE_HARDWARE);
		finding->summary =
			say(report, "%s was slowed down %s in %" PRId64 " of %" PRId64 " readings.",
			    finding->summary, throttles[i].phrase, count, total.count);
		finding->advice = throttles[i].advice;
		if (gpu->known >> GPU_SM_MHZ & 1) {
			fact_number(finding, "clock_mhz", clock);
			fact_number(finding, "fastest_busy_gpu_mhz", best_clock ? best_clock : -1);
		}
		if (gpu->known >> GPU_TEMPERATURE & 1)
			fact_number(finding, "temperature", mean_of(&total, GPU_TEMPERATURE));
		if (gpu->known >> GPU_POWER_MW & 1)
			fact_number(finding, "power_watts", mean_of(&total, GPU_POWER_MW) / 1000);
		return;
	}
}

/* A GPU that is divided by MIG tells no utilization, but only a busy one reaches its power cap. */
static bool is_busy(const struct device *gpu, const struct reading *total)
{
	if (gpu->known >> GPU_UTILIZATION & 1)
		return mean_of(total, GPU_UTILIZATION) >= 50;
	return 2 * total->sums[GPU_POWER_CAP] >= total->count;
}

static int compare_clocks(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* The median of the host's other busy GPUs, or -1. */
static int64_t clock_of_others(const struct job_host *host, const struct device *own)
{
	VEC(int64_t) clocks = { 0 };
	const struct device *gpu;
	int64_t median;

	map_for_each(gpu, &host->gpus) {
		struct reading total = device_total(gpu);

		if (gpu != own && (gpu->known >> GPU_SM_MHZ & 1) && is_busy(gpu, &total))
			*vec_add(&clocks) = mean_of(&total, GPU_SM_MHZ);
	}
	vec_sort(&clocks, compare_clocks);
	median = clocks.count ? clocks.items[clocks.count / 2] : -1;
	vec_free(&clocks);
	return median;
}

void add_gpu_facts(struct report *report, struct finding *finding,
		   const struct job_process *process)
{
	static const struct {
		enum gpu_counter counter;
		const char *key;
		int64_t divisor;
	} means[] = {
		{ GPU_SM_MHZ, "clock_mhz", 1 },
		{ GPU_UTILIZATION, "utilization_percent", 1 },
		{ GPU_POWER_MW, "power_watts", 1000 },
		{ GPU_TEMPERATURE, "temperature", 1 },
	};
	const struct device *gpu = gpu_of(process);
	struct reading total;

	fact_text(report, finding, "gpu", say_gpu_index(report, process));
	if (!gpu)
		return;
	total = device_total(gpu);
	fact_text(report, finding, "pci", gpu->pci);
	for (size_t i = 0; i < ARRAY_SIZE(means); i++) {
		if (gpu->known >> means[i].counter & 1)
			fact_number(finding, means[i].key,
				    mean_of(&total, means[i].counter) / means[i].divisor);
	}
	for (size_t i = 0; i < ARRAY_SIZE(throttles); i++) {
		if (total.sums[throttles[i].counter])
			fact_item(report, finding, "slowed_down",
				  say(report, "%s in %" PRId64 " of %" PRId64 " readings",
				      throttles[i].phrase, total.sums[throttles[i].counter],
				      total.count));
	}
	fact_number(finding, "other_busy_gpus_mhz", clock_of_others(process->host, gpu));
}

void rule_gpu_fault(const struct job_host *host, struct report *report)
{
	const struct device *gpu;
	int64_t best_clock = 0;

	vec_for_each(xid, &host->xids)
		((*xid)->type->id == TYPE_SXID ? report_sxid : report_xid)(report, host, *xid);
	map_for_each(gpu, &host->gpus) {
		struct reading total = device_total(gpu);

		if (is_busy(gpu, &total))
			best_clock = MAX(best_clock, mean_of(&total, GPU_SM_MHZ));
	}
	map_for_each(gpu, &host->gpus) {
		for (enum gpu_defect kind = 0; kind < GPU_DEFECTS; kind++) {
			if (gpu->defects[kind].count)
				report_defect(report, host, gpu, kind);
		}
		report_throttling(report, host, gpu, best_clock);
	}
}
