/* Probes on a function of the tracer's own: whether they work, and what they cost here. */
#include "cli/check_selftest.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/capture.h"
#include "capture/module.h"
#include "kernel/requirements.h"
#include "sources/registry.h"
#include "target/maps.h"

#define TEST_CALLS 100

static const struct api_function probe_me[] = {
	{ "sidelight_probe_me", "", GROUP_RARE, END_VOID, { SIZE(FIELD_NUMBER) } }
};
static const struct api_table probe_me_table = { .source = SOURCE_PROCESS,
						 API_FUNCTIONS(probe_me) };

/* By address, since the binary may be stripped. */
static void find_sites(void *state, struct binary *binary, struct site_list *sites)
{
	int self = open_regular("/proc/self/exe");
	struct file_key own = file_key_of(self), key = file_key_of(binary_fd(binary));
	uint64_t address;

	if (memcmp(&own, &key, sizeof(key)) == 0 &&
	    binary_address_of(binary, own_code_offset(sidelight_probe_me), &address))
		site_add_row(sites, &probe_me_table, probe_me, address);
	close(self);
}

static const struct module test_module = { .name = "selftest", .find_sites = find_sites };

struct findings {
	struct selftest *test;
	struct error *err;
};

static void count_call(void *context, const struct event *event)
{
	struct findings *findings = context;

	if (event->type->kind == KIND_CALL &&
	    event_int(event, FIELD_NUMBER, -1) == findings->test->seen &&
	    !(event->flags & EVENT_OPEN))
		findings->test->seen++;
	if (event->type->kind == KIND_COVERAGE && event_says(event, FIELD_STATE, STATE_FAILED))
		error_set(findings->err, 0, "%s", event_text(event, FIELD_DETAIL, ""));
}

static int ignore_flush(void *context, int64_t now, bool last)
{
	return 0;
}

/* The tracer's own children are never in scope, so the caller is a grandchild. */
static _Noreturn void make_calls(int go, int done)
{
	pid_t caller = fork();
	char byte;

	if (caller != 0)
		_exit(caller < 0 || waitpid(caller, NULL, 0) < 0);
	caller = getpid();
	if (write(done, &caller, sizeof(caller)) == sizeof(caller) && read(go, &byte, 1) == 1) {
		for (uint64_t i = 0; i < TEST_CALLS; i++)
			sidelight_probe_me(i);
	}
	_exit(0);
}

static int trace_caller(struct selftest *test, pid_t caller, int go, int done, struct error *err)
{
	const struct capture_options options = { .scope = SCOPE_PIDS,
						 .pids = &caller,
						 .pid_count = 1,
						 .registry = source_registry,
						 .sources = SOURCE_BIT(SOURCE_PROCESS) |
							    SOURCE_BIT(SOURCE_SYSCALL) |
							    SOURCE_BIT(SOURCE_SCHED),
						 .stacks = "none",
						 .extra_module = &test_module };
	const struct capture_sink sink = { &(struct findings){ test, err }, count_call,
					   ignore_flush };
	struct capture *capture = NULL;
	int rc = capture_open(&capture, &options, err);
	char byte;

	if (rc == 0)
		rc = capture_start(capture, &sink, err);
	if (rc == 0) {
		while (!capture_settle(capture, NS_PER_S))
			continue;
		if (write(go, "", 1) != 1 || read(done, &byte, 1) != 0)
			rc = error_set(err, EIO, "the test process went away.");
		capture_stop(capture);
		test->call_cost = capture_call_cost(capture);
		test->multi_uprobe = capture_kernel(capture)->features.multi_uprobe_pid;
		test->session_uprobe = capture_kernel(capture)->features.session_uprobe;
		test->returns_under_seccomp =
			capture_kernel(capture)->features.return_probes_under_seccomp;
	}
	capture_close(capture);
	return rc;
}

int selftest_run(struct selftest *test, struct error *err)
{
	int go[2], done[2], rc;
	pid_t child, caller;

	*test = (struct selftest){ .made = TEST_CALLS };
	if (pipe(go) != 0 || pipe(done) != 0 || (child = fork()) < 0)
		return error_set_errno(err, errno, "cannot start a test process");
	if (child == 0) {
		close(go[1]);
		make_calls(go[0], done[1]);
	}
	close(done[1]);
	if (read(done[0], &caller, sizeof(caller)) == sizeof(caller))
		rc = trace_caller(test, caller, go[1], done[0], err);
	else
		rc = error_set(err, EAGAIN, "cannot start a test process.");
	close(go[0]);
	close(go[1]);
	close(done[0]);
	waitpid(child, NULL, 0);
	if (rc < 0 || (test->seen == test->made && !*err->text))
		return rc;
	if (!*err->text)
		error_set(err, 0, "only %u of %u calls of a test process were traced.", test->seen,
			  test->made);
	requirements_advise(err);
	return -EIO;
}
