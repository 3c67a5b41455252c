/*
 * sidelight snapshot: saves the end of a monitor's recording as an ordinary trace, with a report.
 */
#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/record.h"
#include "cli/report.h"
#include "export/report.h"
#include "monitor/control.h"
#include "monitor/segments.h"

#define PATIENCE (15 * NS_PER_S)
#define POLL_US 50000
#define EXTENSION ".sltrace"

static const struct option options[] = {
	{ "dir", required_argument, NULL, 'D' },
	{ "last", required_argument, NULL, 'L' },
	{ "output", required_argument, NULL, 'o' },
	{ "force", no_argument, NULL, 'f' },
	{ 0 },
};

struct snapshot {
	char *directory, *path;
	int64_t span;
	bool force;
	char *report_path;
	struct account owner;
};

static int take_span(struct snapshot *snapshot, struct error *err)
{
	join_quantity(QUANTITY_DURATION, NULL);
	if (parse_duration(optarg, NS_PER_S, &snapshot->span) && snapshot->span > 0)
		return STATUS_DONE;
	return quantity_error(err, QUANTITY_DURATION, "--last takes a time such as 2m");
}

static int parse(struct snapshot *snapshot, int argc, char **argv, struct error *err)
{
	int option;

	while ((option = next_option(argc, argv, "o:f", options, err)) != -1) {
		if (option == 'D')
			snapshot->directory = optarg;
		else if (option == 'o')
			snapshot->path = optarg;
		else if (option == 'f')
			snapshot->force = true;
		else if (option != 'L' || take_span(snapshot, err) != STATUS_DONE)
			return STATUS_USAGE;
	}
	if (optind < argc)
		return usage_error(err, "snapshot takes no argument such as '%s'.", argv[optind]);
	if (!snapshot->directory || !*snapshot->path)
		return usage_error(
			err, "give --dir, the monitor's directory, and -o, the file to write.");
	return STATUS_DONE;
}

/* Has the monitor take every thread's stack, and waits until they are on disk. */
static int ask_for_stacks(int directory)
{
	const int64_t deadline = clock_now() + PATIENCE;
	struct buffer answer = { 0 };
	int rc = control_ask(directory, CONTROL_TICKET, &answer);
	uint64_t ticket = strtoull(buffer_text(&answer), NULL, 10);

	while (rc == 0) {
		usleep(POLL_US);
		rc = control_ask(directory, CONTROL_SERVED, &answer);
		if (rc == 0 && strtoull(buffer_text(&answer), NULL, 10) >= ticket)
			break;
		if (clock_now() > deadline)
			rc = -ETIMEDOUT;
	}
	buffer_free(&answer);
	return rc;
}

/* Of a text, or else of the excerpt. */
static int save(const struct snapshot *snapshot, const char *path, const struct buffer *text,
		const struct excerpt *excerpt, struct error *err)
{
	int fd = output_create(path, snapshot->force, &snapshot->owner, err), rc;

	if (fd < 0)
		return fd;
	rc = text ? write_fully(fd, text->data, text->size) : excerpt_write(excerpt, fd);
	if (close(fd) != 0 && rc == 0)
		rc = -errno;
	if (rc == 0)
		return 0;
	error_set_errno(err, -rc, "cannot write all of %s", path);
	error_advise(err, "Give -o a file on a disk with room.");
	return rc;
}

static int save_report(const struct snapshot *snapshot, struct error *err)
{
	struct input input = { 0 };
	struct buffer text = { 0 };
	struct report report;
	int rc = -EINVAL;

	if (input_open(&input, &snapshot->path, 1, err) == STATUS_DONE) {
		report_from_input(&input, 0, false, &report);
		report_print_text(&report, false, &text);
		report_free(&report);
		rc = save(snapshot, snapshot->report_path, &text, NULL, err);
	}
	input_close(&input);
	buffer_free(&text);
	return rc;
}

static int take(const struct snapshot *snapshot, int directory, struct error *err)
{
	int asked = ask_for_stacks(directory), rc;
	struct excerpt excerpt;
	int64_t age;

	excerpt_choose(&excerpt, directory, snapshot->span, UINT64_MAX);
	age = clock_read(CLOCK_REALTIME) - excerpt.wall_to;
	rc = excerpt.bytes
		     ? save(snapshot, snapshot->path, NULL, &excerpt, err)
		     : error_set(
			       err, ENOENT,
			       "%s holds no recording that this user can read.\nGive --dir the directory that 'sidelight monitor' was given, and use sudo.",
			       snapshot->directory);
	if (rc == 0 && (asked < 0 || age > PATIENCE))
		log_warning("the recording ends %s ago, without fresh stacks: %s.",
			    format_duration(age).text,
			    asked == -ESRCH ? "no monitor is running there"
			    : asked	    ? strerror(-asked)
					    : "the monitor cannot write to its disk");
	if (rc == 0)
		rc = save_report(snapshot, err);
	if (rc == 0)
		log_note("wrote %s: the last %s, %s. Its report is %s.", snapshot->path,
			 format_duration(excerpt.wall_to - excerpt.wall_from).text,
			 format_bytes(excerpt.bytes).text, snapshot->report_path);
	excerpt_free(&excerpt);
	return rc;
}

static int run(int argc, char **argv, struct error *err)
{
	struct snapshot snapshot = { .path = "", .span = 120 * NS_PER_S };
	int status = parse(&snapshot, argc, argv, err), directory = -1;
	size_t stem;

	if (status != STATUS_DONE)
		return status;
	stem = strlen(snapshot.path) -
	       (text_ends_with(snapshot.path, EXTENSION) ? strlen(EXTENSION) : 0);
	snapshot.report_path = xasprintf("%.*s.txt", (int)stem, snapshot.path);
	account_of_invoker(&snapshot.owner);
	if (output_check(snapshot.path, snapshot.force, err) == 0 &&
	    output_check(snapshot.report_path, snapshot.force, err) == 0)
		directory = control_open_directory(snapshot.directory, err);
	if (directory < 0 || take(&snapshot, directory, err) < 0)
		status = STATUS_FAILED;
	if (directory >= 0)
		close(directory);
	account_free(&snapshot.owner);
	free(snapshot.report_path);
	return status;
}

const struct command snapshot_command = {
	.name = "snapshot",
	.summary = "save the last minutes of a monitor's recording as a trace",
	.help = "usage: sidelight snapshot --dir DIR [--last TIME] -o FILE\n"
		"\n"
		"Saves the end of what the monitor keeps in DIR as an ordinary trace, with the stack of every\n"
		"thread, and a report beside it as .txt. It also works after the monitor has died.\n"
		"\n"
		"  --dir DIR           the monitor's directory\n"
		"  --last TIME         at least this much, if it is there; default 2m\n"
		"  -o, --output FILE\n"
		"  -f, --force         replace FILE and its report if they exist\n",
	.run = run,
};
