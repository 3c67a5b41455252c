#include "cli/profile_plan.h"

#include <getopt.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/profile_file.h"
#include "cli/profile_name.h"
#include "cli/profile_options.h"
#include "cli/record.h"

#define FIRST_LONG_OPTION 256

/* What several options settle between them. */
struct translation {
	struct profile_plan *plan;
	struct map forwarded; /* record's option to its last value, so that a later one wins */
	struct buffer sources;
	const char *command_file;
	bool chose_apis, no_context_switches, samples, samples_python, spoke_of_kill;
};

PRINTF_LIKE(2, 3)
static const char *keep(struct profile_plan *plan, const char *format, ...)
{
	const char *kept;
	va_list args;

	va_start(args, format);
	kept = map_intern_vprintf(&plan->strings, format, args);
	va_end(args);
	return kept;
}

static void note(struct profile_plan *plan, const char *name, const char *value, const char *what)
{
	*vec_add(&plan->notes) = keep(plan, "--%s=%s: %s.", name, value, what);
}

/* Takes the first item off a list, or returns NULL if none is left. */
static const char *next_item(struct profile_plan *plan, const char **list, const char *separator)
{
	const char *item = *list + strspn(*list, separator);
	int length = (int)strcspn(item, separator);

	*list = item + length;
	return length ? keep(plan, "%.*s", length, item) : NULL;
}

static bool is(const char *value, const char *word)
{
	return strcasecmp(value, word) == 0;
}

static bool is_off(const char *value)
{
	return !*value || is(value, "false") || is(value, "none");
}

static void forward(struct translation *t, const char *option, const char *value)
{
	*(const char **)map_obtain_text(&t->forwarded, option, sizeof(value), NULL) = value;
}

static void add_sources(struct translation *t, const char *sources)
{
	buffer_printf(&t->sources, ",%s", sources);
}

static int translate_api(struct translation *t, const char *name, struct error *err)
{
	const char *similar = NULL;

	for (const struct nsys_api *api = nsys_apis; api < nsys_apis + nsys_api_count; api++) {
		if (is(name, api->name)) {
			if (api->sources)
				add_sources(t, api->sources);
			if (api->missing)
				note(t->plan, "trace", name, api->missing);
			return 0;
		}
		if (!similar && text_distance(name, api->name) <= 2)
			similar = api->name;
	}
	usage_error(err, "nsys has no API '%s' for --trace.", name);
	if (similar)
		error_advise(err, "Did you mean %s?", similar);
	error_advise(err, "Sidelight's own sources are chosen with `sidelight record -t`.");
	return STATUS_USAGE;
}

static int translate_export(struct profile_plan *plan, const char *format, struct error *err)
{
	if (is(format, "sqlite") || is(format, "perfetto"))
		*vec_add(&plan->exports) = is(format, "sqlite") ? "sqlite" : "perfetto";
	else if (is(format, "json") || is(format, "jsonlines"))
		*vec_add(&plan->exports) = "jsonl";
	else if (strcasestr(" hdf text arrow arrowdir parquetdir ", keep(plan, " %s ", format)))
		note(plan, "export", format,
		     "that file will be missing; there are sqlite and json");
	else if (!is_off(format))
		return usage_error(err, "--export takes sqlite, json or perfetto, not '%s'.",
				   format);
	return 0;
}

static int translate_variables(struct profile_plan *plan, const char *list, struct error *err)
{
	struct words *all = &plan->environment;
	size_t before = all->count;
	const char *item;

	while ((item = next_item(plan, &list, ","))) {
		if (strchr(item, '=') && *item != '=')
			*vec_add(all) = item;
		else if (all->count > before) /* as in CUDA_VISIBLE_DEVICES=0,1 */
			all->items[all->count - 1] =
				keep(plan, "%s,%s", all->items[all->count - 1], item);
		else
			return usage_error(err, "--env-var takes NAME=VALUE, not '%s'.", item);
	}
	return 0;
}

static int translate_list(struct translation *t, enum nsys_action action, const char *list,
			  struct error *err)
{
	char *items = xstrdup(list), *rest = items;
	const char *item;
	int status = 0;

	t->chose_apis |= action == NSYS_TRACE;
	while (!status && (item = list_next(&rest)))
		status = action == NSYS_TRACE ? translate_api(t, item, err)
					      : translate_export(t->plan, item, err);
	free(items);
	return status;
}

static int translate_time(struct translation *t, const struct nsys_option *option,
			  const char *value, struct error *err)
{
	bool in_seconds = option->action == NSYS_SECONDS;
	int64_t ns;

	if (!parse_duration(value, in_seconds ? NS_PER_S : 1, &ns))
		return quantity_error(err, QUANTITY_DURATION, "--%s takes a number of %sseconds",
				      option->name, in_seconds ? "" : "nano");
	if (in_seconds)
		forward(t, option->text, ns ? value : NULL);
	else
		forward(t, option->text, keep(t->plan, "%lldns", (long long)ns));
	return 0;
}

static int check_choice(struct profile_plan *plan, const struct nsys_option *option,
			const char **value, struct error *err)
{
	const char *rest = option->choices, *choice;

	if (!rest)
		return 0;
	while ((choice = next_item(plan, &rest, "|"))) {
		if (is(*value, choice)) {
			*value = choice;
			return 0;
		}
	}
	return usage_error(err, "--%s takes %s, not '%s'.", option->name, option->choices, *value);
}

static void translate_scheduling(struct translation *t, const struct nsys_option *option,
				 const char *value)
{
	if (option->action == NSYS_CONTEXT_SWITCHES)
		t->no_context_switches = is_off(value);
	else if (option->letter)
		t->samples = !is_off(value);
	else
		t->samples_python = !is_off(value);
	if (is(value, "system-wide"))
		note(t->plan, option->name, value, "processes outside the capture will be missing");
}

static void translate_backtraces(struct translation *t, const char *list)
{
	const char *rest = spell_stacks(list), *item, *stacks = NULL;
	bool wants_more = false;

	while ((item = next_item(t->plan, &rest, ","))) {
		if (is_off(item))
			stacks = "collective,open,signal,attach";
		else if (text_starts_with(item, "sync:") || text_starts_with(item, "all:"))
			stacks = keep(t->plan, "all,sync%s", strchr(item, ':'));
		wants_more |= !is_off(item) && !text_starts_with(item, "sync");
	}
	forward(t, "--stacks", stacks);
	if (wants_more)
		note(t->plan, "cudabacktrace", list,
		     "launches and copies get stacks only if they fail or hang");
}

static int translate(struct translation *t, const struct nsys_option *option, const char *value,
		     struct error *err)
{
	struct profile_plan *plan = t->plan;
	bool quiet;

	if (check_choice(plan, option, &value, err))
		return STATUS_USAGE;
	quiet = option->quiet ? is(value, option->quiet) : is_off(value);
	if (option->caveat && !quiet)
		note(plan, option->name, value, option->caveat);
	switch (option->action) {
	case NSYS_TRACE:
	case NSYS_EXPORT:
		return translate_list(t, option->action, value, err);
	case NSYS_ENVIRONMENT:
		return translate_variables(plan, value, err);
	case NSYS_SECONDS:
	case NSYS_NANOSECONDS:
		return translate_time(t, option, value, err);
	case NSYS_FORWARD:
		forward(t, option->text, option->quiet && quiet ? NULL : value);
		break;
	case NSYS_SOURCES:
		if (!quiet)
			add_sources(t, option->text);
		break;
	case NSYS_CONTEXT_SWITCHES:
	case NSYS_SAMPLE:
		translate_scheduling(t, option, value);
		break;
	case NSYS_BACKTRACES:
		translate_backtraces(t, value);
		break;
	case NSYS_KILL:
		t->spoke_of_kill = true;
		break;
	case NSYS_OUTPUT:
		plan->output = value;
		break;
	case NSYS_COMMAND_FILE:
		t->command_file = value;
		break;
	case NSYS_OVERWRITE:
		plan->overwrite = !quiet;
		break;
	case NSYS_STATS:
		plan->stats = !quiet;
		break;
	case NSYS_DRY_RUN:
		plan->dry_run = !quiet;
		break;
	case NSYS_HELP:
		plan->help = true;
		break;
	case NSYS_NOTHING:
		break;
	}
	return 0;
}

static const char *take_value(const struct nsys_option *option)
{
	enum nsys_action action = option->action;

	if (action == NSYS_SECONDS || action == NSYS_NANOSECONDS)
		join_quantity(QUANTITY_DURATION, is_program);
	else if (action == NSYS_TRACE || action == NSYS_EXPORT || action == NSYS_BACKTRACES)
		join_names(is_program);
	return optarg ? optarg : option->implied;
}

/* Leaves optind at the command. */
static int read_options(struct translation *t, int argc, char **argv, struct error *err)
{
	struct option *longs = xcalloc(nsys_option_count + 1, sizeof(*longs));
	struct buffer letters = { 0 };
	int code, status = 0;

	buffer_add_text(&letters, "+");
	for (size_t i = 0; i < nsys_option_count; i++) {
		const struct nsys_option *option = &nsys_options[i];

		longs[i] = (struct option){
			option->name, option->implied ? optional_argument : required_argument, NULL,
			option->letter ? option->letter : FIRST_LONG_OPTION + (int)i
		};
		if (option->letter)
			buffer_printf(&letters, "%c%s", option->letter, option->implied ? "" : ":");
	}
	optind = 0;
	while (!status &&
	       (code = next_option(argc, argv, buffer_text(&letters), longs, err)) != -1) {
		size_t i = 0;

		while (i < nsys_option_count && longs[i].val != code)
			i++;
		status = i == nsys_option_count ? STATUS_USAGE
						: translate(t, &nsys_options[i],
							    take_value(&nsys_options[i]), err);
	}
	buffer_free(&letters);
	free(longs);
	return status;
}

static int read_command_file(struct translation *t, const char *path, struct error *err)
{
	struct words words = { 0 };
	int status = STATUS_FAILED;

	*vec_add(&words) = "profile";
	if (profile_file_read(path, &t->plan->strings, &words, err) == 0)
		status = read_options(t, (int)words.count, (char **)words.items, err);
	if (!status && optind < (int)words.count)
		status = usage_error(err, "'%s' may hold only options, but has '%s'.", path,
				     words.items[optind]);
	vec_free(&words);
	return status;
}

static const char *forwarded(const struct translation *t, const char *option)
{
	const char **value = map_find_text(&t->forwarded, option);

	return value ? *value : NULL;
}

/* nsys ignores an option that does not apply, where record would refuse it. */
static void settle_capture_range(struct translation *t)
{
	const char *range = forwarded(t, "--capture-range"), *name = forwarded(t, "--nvtx-capture");
	const char *end = forwarded(t, "--capture-range-end"),
		   *mode = end ? strrchr(end, ':') : NULL;

	if (range && is(range, "hotkey")) {
		note(t->plan, "capture-range", range,
		     "there is no hotkey, so the whole run is captured");
		forward(t, "--capture-range", NULL);
	}
	if (name && !(range && is(range, "nvtx"))) {
		note(t->plan, "nvtx-capture", name,
		     "it has no effect without --capture-range=nvtx");
		forward(t, "--nvtx-capture", NULL);
	}
	/*
	 * The mode says when each range's report is written, and here one file is always current.
	 */
	if (mode && (is(mode, ":defer") || is(mode, ":sync") || is(mode, ":async")))
		forward(t, "--capture-range-end", keep(t->plan, "%.*s", (int)(mode - end), end));
}

static void settle(struct translation *t, bool has_command)
{
	const char *duration = forwarded(t, "-d");

	if (t->no_context_switches != t->chose_apis)
		add_sources(t, t->chose_apis ? "sched" : "-sched");
	forward(t, "-t",
		keep(t->plan, "%s%s", t->chose_apis ? "none" : "default",
		     buffer_text(&t->sources)));
	if (t->samples || t->samples_python)
		forward(t, "--sample", "cpu");
	else
		forward(t, "--sample-frequency", NULL);
	settle_capture_range(t);
	if (has_command && duration && !t->spoke_of_kill)
		note(t->plan, "duration", duration, "the capture ends then, but " NOT_KILLED);
}

static void build_record(struct translation *t, char **command)
{
	struct profile_plan *plan = t->plan;
	const char **value;

	settle(t, *command);
	*vec_add(&plan->record) = "record";
	/* A numbered name that is taken after all belongs to another rank that is starting. */
	if (plan->overwrite && !profile_name_is_numbered(plan->output))
		*vec_add(&plan->record) = "-f";
	map_for_each(value, &t->forwarded) {
		if (*value) {
			*vec_add(&plan->record) = map_intern(&plan->strings, map_key(value));
			*vec_add(&plan->record) = *value;
		}
	}
	*vec_add(&plan->record) = *command ? "--" : "--all";
	do
		*vec_add(&plan->record) = *command;
	while (*command++);
}

static void free_translation(struct translation *t)
{
	map_clear(&t->forwarded);
	buffer_free(&t->sources);
}

int profile_plan_read(struct profile_plan *plan, int argc, char **argv, struct error *err)
{
	struct profile_plan trial = { 0 };
	struct translation first = { &trial }, t = { plan };
	/* A first reading only finds the command file, whose options the others override. */
	int status = read_options(&first, argc, argv, err);

	plan->output = "report%n";
	if (!status && first.command_file)
		status = read_command_file(&t, first.command_file, err);
	if (!status)
		status = read_options(&t, argc, argv, err);
	if (!status)
		build_record(&t, argv + optind);
	free_translation(&first);
	free_translation(&t);
	profile_plan_free(&trial);
	return status;
}

void profile_plan_free(struct profile_plan *plan)
{
	vec_free(&plan->record);
	vec_free(&plan->notes);
	vec_free(&plan->environment);
	vec_free(&plan->exports);
	map_clear(&plan->strings);
}
