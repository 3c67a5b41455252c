/* The resource that a process ran out of just before it died or got stuck: a disk, shared memory,
 * descriptors, a mount. */
#include <inttypes.h>

#include "analysis/diagnosis/deaths.h"

#define JUST_BEFORE (10 * NS_PER_S)

/* clang-format off */
static const struct remedy {
	const char *error, *cause, *phrase, *advice;
	enum action action;
} remedies[] = {
	{ "ENOSPC", "disk_full", "found no space left",
	  "Free some space there, keep fewer checkpoints, or write elsewhere. If space is left, the inodes have run out: see df -i.", ACTION_FIX_CONFIG },
	{ "EDQUOT", "disk_full", "was over its quota", "Delete files, have the quota raised, or write elsewhere.", ACTION_FIX_CONFIG },
	{ "EFBIG", "disk_full", "reached the limit on a file's size", "Raise ulimit -f, or write several smaller files.", ACTION_FIX_CONFIG },
	{ "EMFILE", "descriptors", "ran out of file descriptors",
	  "Close what is opened, or raise ulimit -n. Tensors from DataLoader workers hold one each, until they are copied.", ACTION_FIX_CODE },
	{ "ENFILE", "descriptors", "found the host out of file descriptors", "Find what holds them, or raise fs.file-max.", ACTION_CHECK_HOST },
	{ "ESTALE", "mount", "met a stale handle", "The file was replaced or removed on the server, or the mount is broken. Check both.", ACTION_CHECK_HOST },
	{ "ENOTCONN", "mount", "found the mount disconnected", "The program behind this mount has died. Mount it again.", ACTION_CHECK_HOST },
	{ "EIO", "mount", "got an I/O error", "Check that file system, and the kernel's log.", ACTION_CHECK_HOST },
	{ ERROR_OF_MAPPING, "fault", "touched a page that its mapped file does not have",
	  "The file was shortened or rewritten while it was mapped, or its server went away. Write a new file and rename it instead.", ACTION_FIX_CODE },
}, shared_memory = {
	"", "shared_memory", "ran out of shared memory",
	"Enlarge it, as with docker's --shm-size or an emptyDir of medium Memory, or lower num_workers or prefetch_factor.", ACTION_FIX_CONFIG,
};
/* clang-format on */

const char *say_mount(struct report *report, const struct event *event)
{
	int64_t size = event_int(event, FIELD_LIMIT_BYTES, 0);

	if (!event_has(event, FIELD_MOUNT))
		return "";
	return say(report, ", on %s (%s%s)", event_label(event, FIELD_MOUNT),
		   event_label(event, FIELD_FILE_SYSTEM),
		   size > 0 ? say(report, ", %s", format_bytes((uint64_t)size).text) : "");
}

static const struct remedy *remedy_for(const struct event *error)
{
	bool is_mapping = event_says(error, FIELD_ERROR, ERROR_OF_MAPPING);
	bool is_full = event_says(error, FIELD_ERROR, "ENOSPC") ||
		       (is_mapping && event_int(error, FIELD_AVAILABLE_BYTES, 1) == 0);

	/* The file goes with its process, and so the space is free again by the time that it is
	 * measured. */
	if (text_starts_with(event_label(error, FIELD_PATH), "/dev/shm/") &&
	    (is_full || is_mapping))
		return &shared_memory;
	for (size_t i = 0; i < ARRAY_SIZE(remedies); i++) {
		if (event_says(error, FIELD_ERROR,
			       is_full ? event_label(error, FIELD_ERROR) : remedies[i].error))
			return &remedies[i];
	}
	return NULL;
}

/* A program that got over the error, and then failed for its own reasons, raises something else. */
static bool could_come_of_resource(const struct death *death)
{
	static const char *const mistakes[] = { "KeyError",	    "IndexError", "TypeError",
						"AttributeError",   "NameError",  "AssertionError",
						"ZeroDivisionError" };

	for (size_t i = 0; death->exception && i < ARRAY_SIZE(mistakes); i++) {
		if (event_says(exception_origin(&death->process->endings.exception), FIELD_TYPE,
			       mistakes[i]))
			return false;
	}
	return !is_among(REQUEST_SIGNALS | SIGNAL_BIT(SIGNAL_KILL), death->signal);
}

/* Its own, or that of a worker which passed the failure on. */
static const struct job_process *find_victim(const struct job_process *process, int64_t time)
{
	const struct job_process *found = NULL;
	struct job_process **each;

	map_for_each(each, &process->host->by_pid) {
		const struct event *error = (*each)->endings.resource_error;

		if ((*each == process || (*each)->ppid == process->pid) && error &&
		    llabs(time - error->ts) <= JUST_BEFORE && remedy_for(error) &&
		    (!found || *each == process))
			found = *each;
	}
	return found;
}

static const char *explain_descriptors(struct report *report, struct finding *finding,
				       const struct job_process *victim)
{
	const struct event *error = victim->endings.resource_error,
			   *earlier = victim->footprints.latest;
	int64_t limit = event_int(error, FIELD_DESCRIPTOR_LIMIT,
				  earlier ? event_int(earlier, FIELD_DESCRIPTOR_LIMIT, -1) : -1);
	const char *most = earlier && event_has(earlier, FIELD_MOST_OPEN)
				   ? event_label(earlier, FIELD_MOST_OPEN)
				   : event_label(error, FIELD_MOST_OPEN);

	fact_number(finding, "limit", limit);
	fact_text(report, finding, "most_open", most);
	return say(report, "%s%s%s",
		   limit < 0 ? "" : say(report, ", at its limit of %" PRId64, limit),
		   *most ? "; it held " : "", most);
}

/* Returns a sentence without its end. */
static const char *explain(struct report *report, struct finding *finding,
			   const struct job_process *victim)
{
	const struct event *error = victim->endings.resource_error;
	const struct remedy *remedy = remedy_for(error);
	const char *detail;

	fact_text(report, finding, "error", event_label(error, FIELD_ERROR));
	fact_text(report, finding, "file", event_label(error, FIELD_PATH));
	fact_text(report, finding, "mount", event_label(error, FIELD_MOUNT));
	fact_text(report, finding, "file_system", event_label(error, FIELD_FILE_SYSTEM));
	fact_number(finding, "limit_bytes", event_int(error, FIELD_LIMIT_BYTES, -1));
	if (strcmp(remedy->cause, "descriptors") == 0)
		detail = explain_descriptors(report, finding, victim);
	else if (event_says(error, FIELD_MOUNT, event_label(error, FIELD_PATH)))
		detail = say_mount(report, error);
	else
		detail = say(report, " for %s%s", event_label(error, FIELD_PATH),
			     say_mount(report, error));
	finding->cause = remedy->cause;
	finding->advice = remedy->advice;
	finding->action = remedy->action;
	return say(report, "%s %s (%s)%s", say_who(report, victim), remedy->phrase,
		   event_label(error, FIELD_ERROR), detail);
}

void blame_resource(const struct diagnosis_context *context, struct finding *finding,
		    const struct death *death)
{
	const struct job_process *victim =
		could_come_of_resource(death) ? find_victim(death->process, death->time) : NULL;
	struct report *report = context->report;

	if (victim)
		finding->summary = say(
			report, "%s%s, and %s %s.", explain(report, finding, victim),
			*finding->where ? say(report, ", in %s", say_short(report, finding->where))
					: "",
			victim == death->process ? "then" : say_who(report, death->process),
			death->exception ? say(report, "raised %s",
					       event_label(death->exception, FIELD_TYPE))
					 : "died");
}

void blame_resource_for_hang(const struct diagnosis_context *context, struct finding *finding,
			     const struct rank_state *rank)
{
	const struct job_process *victim = find_victim(rank->process, rank->since);

	if (victim && !finding_has(finding, "file") && !finding_has(finding, "peer"))
		finding->summary = say(context->report, "%s Just before, %s.", finding->summary,
				       explain(context->report, finding, victim));
}
