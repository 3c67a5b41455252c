/* The values of those options that several capturing commands share. */
#include <ctype.h>
#include <getopt.h>
#include <string.h>

#include "base/text.h"
#include "cli/record.h"
#include "sources/registry.h"
#include "target/predict.h"

bool is_program(const char *word)
{
	char *path = find_program(word);
	bool found = path;

	free(path);
	return found;
}

static int add_pid(struct record_request *request, const char *word, struct error *err)
{
	int64_t pid;

	if (!parse_integer(word, 1, INT32_MAX, &pid))
		return usage_error(err, "--pid takes process ids, and '%s' is not one.", word);
	vec_for_each(known, &request->pids) {
		if (*known == pid)
			return STATUS_DONE;
	}
	if (request->pids.count == SCOPE_MAX_PIDS)
		return usage_error(err, "--pid takes at most %d processes.", SCOPE_MAX_PIDS);
	*vec_add(&request->pids) = (pid_t)pid;
	return STATUS_DONE;
}

int take_pids(struct record_request *request, struct error *err)
{
	char *list, *rest, *word;
	int status = STATUS_DONE;

	/* No command goes with --pid, so a number after it is never a program. */
	join_numbers(NULL);
	list = rest = xstrdup(optarg);
	word = list_next(&rest);
	if (!word || (*word == '-' && !isdigit((unsigned char)word[1])))
		status = usage_error(
			err, "--pid needs process ids, but got '%s'.\n" EMPTY_PGREP_ADVICE, optarg);
	for (; word && status == STATUS_DONE; word = list_next(&rest))
		status = add_pid(request, word, err);
	free(list);
	request->options.pids = request->pids.items;
	request->options.pid_count = request->pids.count;
	return status;
}

int take_sources(struct capture_options *capture, argument_test is_argument, struct error *err)
{
	const char *next;
	uint32_t more;

	join_names(is_argument);
	next = word_after_value();
	if (text_ends_with(optarg, ",") && next && sources_parse(next, &more, NULL) == 0)
		return usage_error(err,
				   "'%s' after '%s' is ambiguous: it may be a source or %s.\n"
				   "Leave out the space for a source, and otherwise the comma.",
				   next, optarg, *next == '-' ? "an option" : "the command");
	capture->named_sources = sources_named(optarg);
	return sources_parse(optarg, &capture->sources, err) < 0 ? STATUS_USAGE : STATUS_DONE;
}

int take_detail(struct capture_options *capture, enum detail detail, struct error *err)
{
	if (capture->detail != DETAIL_FULL && capture->detail != detail)
		return usage_error(err, "give only one of --light and --brief.");
	capture->detail = detail;
	return STATUS_DONE;
}

int take_budget(struct capture_options *capture, struct error *err)
{
	join_quantity(QUANTITY_PERCENTAGE, NULL);
	if (parse_share(optarg, &capture->budget))
		return STATUS_DONE;
	return quantity_error(err, QUANTITY_PERCENTAGE, "--budget takes a percentage such as 1%%");
}

/* Whether `word` is the rest of the time in sync:TIME, with which `list` ends. */
static bool continues_time(const char *list, const char *word)
{
	const char *colon = strrchr(list, ':');

	return colon && !quantity_fault(QUANTITY_DURATION, keep_value("%s %s", colon + 1, word));
}

const char *spell_stacks(const char *typed)
{
	char *lower = xstrdup(typed), *rest = lower;
	struct buffer list = { 0 };
	const char *spelled;

	for (char *at = lower; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	for (const char *word; (word = list_next(&rest));) {
		if (list.size)
			buffer_add_text(&list,
					continues_time(buffer_text(&list), word) ? " " : ",");
		buffer_add_text(&list, strcmp(word, "default") == 0 ? "all" : word);
	}
	spelled = keep_value("%s", buffer_text(&list));
	buffer_free(&list);
	free(lower);
	return spelled;
}

void take_stacks(struct capture_options *capture, argument_test is_argument)
{
	join_names(is_argument);
	capture->stacks = spell_stacks(optarg);
}
