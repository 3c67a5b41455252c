/* sidelight check: can this machine trace, and if not, why not. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/check_selftest.h"
#include "cli/command.h"
#include "export/json.h"
#include "kernel/requirements.h"

struct check {
	struct requirement requirements[REQUIREMENT_COUNT];
	struct selftest test;
	struct error failure;
	bool ok;
};

static const char *verdict_of(const struct requirement *requirement)
{
	return !requirement->unmet ? "ok" : requirement->fatal ? "fail" : "warn";
}

/* A detail may quote a path. Only its first line is shown. */
static void print_row(const char *verdict, const char *name, const char *detail)
{
	char *line = xasprintf("%.*s", (int)strcspn(detail, "\n"), detail);
	struct buffer shown = { 0 };

	text_escape(&shown, line);
	printf("%-5s %-20s %s\n", verdict, name, buffer_text(&shown));
	buffer_free(&shown);
	free(line);
}

static void print_text(const struct check *check)
{
	const struct selftest *test = &check->test;

	for (const struct requirement *at = check->requirements;
	     at < check->requirements + REQUIREMENT_COUNT; at++) {
		print_row(verdict_of(at), at->name, at->detail);
		if (at->unmet)
			printf("%26s %s\n", "", at->fix);
	}
	if (!check->ok) {
		print_row("fail", "probe", check->failure.text);
		return;
	}
	printf("%-5s %-20s %s\n", test->multi_uprobe ? "ok" : "warn", "uprobes",
	       test->session_uprobe ? "multi-uprobe links, with sessions"
	       : test->multi_uprobe
		       ? "multi-uprobe links"
		       : "perf events, which are slow to detach; Linux 6.10 has better");
	printf("%-5s %-20s %s\n", test->returns_under_seccomp ? "ok" : "warn", "return_probes",
	       test->returns_under_seccomp
		       ? "safe under seccomp"
		       : "would kill a process under seccomp, so those are traced on entry only");
	printf("%-5s %-20s %u of %u calls of a test process were traced, at %s a call\n", "ok",
	       "probe", test->seen, test->made, format_duration(test->call_cost).text);
	puts("\nThis machine can trace.");
}

static void print_json(const struct check *check)
{
	struct buffer out = { 0 };
	struct json json = { .out = &out };

	json_begin_object(&json, NULL);
	json_bool(&json, "ok", check->ok);
	json_text(&json, "error", check->ok ? NULL : check->failure.text);
	json_begin_array(&json, "checks");
	for (const struct requirement *at = check->requirements;
	     at < check->requirements + REQUIREMENT_COUNT; at++) {
		json_begin_object(&json, NULL);
		json_text(&json, "name", at->name);
		json_text(&json, "status", verdict_of(at));
		json_text(&json, "detail", at->detail);
		json_text(&json, "fix", at->unmet ? at->fix : NULL);
		json_end_object(&json);
	}
	json_end_array(&json);
	if (check->ok) {
		json_text(&json, "probes",
			  check->test.multi_uprobe ? "multi-uprobe" : "perf-event");
		json_bool(&json, "session_uprobes", check->test.session_uprobe);
		json_bool(&json, "return_probes_under_seccomp", check->test.returns_under_seccomp);
		json_int(&json, "calls_traced", check->test.seen);
		json_int(&json, "call_cost_ns", check->test.call_cost);
	}
	json_end_object(&json);
	puts(buffer_text(&out));
	buffer_free(&out);
}

static int run(int argc, char **argv, struct error *err)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, { 0 } };
	struct check check = { 0 };
	bool json = false;
	int option;

	while ((option = next_option(argc, argv, "", options, err)) != -1) {
		if (option != 'j')
			return STATUS_USAGE;
		json = true;
	}
	if (optind < argc)
		return usage_error(err, "check takes no argument, but was given '%s'.",
				   argv[optind]);

	requirements_check(check.requirements);
	check.ok = selftest_run(&check.test, &check.failure) == 0;
	(json ? print_json : print_text)(&check);
	if (!check.ok)
		*err = check.failure;
	return check.ok ? STATUS_DONE : STATUS_FAILED;
}

const struct command check_command = {
	.name = "check",
	.summary = "find out whether this machine can trace, and if not, why not",
	.help = "usage: sidelight check [--json]\n"
		"\n"
		"Traces a test process from end to end, and names whatever stands in the way with its\n"
		"fix. The exit status is 0 if this machine can trace.\n",
	.run = run,
};
