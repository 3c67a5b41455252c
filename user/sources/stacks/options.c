#include "sources/stacks/options.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "trace/event.h"

#define DEFAULT_SLOW_SYNC (100 * NS_PER_US)
#define DEFAULT_FREQUENCY 99 /* so as not to keep time with the job's own timers */
#define MAX_FREQUENCY 2000

static const struct enum_name choices[] = {
	{ 0, "none" },
	{ -1, "all" },
	{ STACK_IF_SLOW_SYNC, "sync" },
	{ STACK_IF_ALLOC, "alloc" },
	{ STACK_IF_FAILED, "failed" },
	{ STACK_IF_COLLECTIVE | STACK_IF_BACKWARD, "collective" },
	{ STACK_IF_OPEN, "open" },
	{ STACK_IF_SIGNAL, "signal" },
	{ STACK_ON_ATTACH, "attach" },
};

static bool take_choice(struct stack_settings *settings, const char *word)
{
	int64_t threshold;

	if (text_starts_with(word, "sync:")) {
		if (!parse_duration(strchr(word, ':') + 1, 1, &threshold))
			return false;
		settings->slow_sync = threshold;
		word = "sync";
	}
	for (size_t i = 0; i < ARRAY_SIZE(choices); i++) {
		if (strcmp(word, choices[i].name) == 0) {
			settings->wishes |= choices[i].value;
			return true;
		}
	}
	return false;
}

int stack_settings_parse(struct stack_settings *settings, const struct capture_options *options,
			 struct error *err)
{
	char *list = xstrdup(options->stacks ? options->stacks : "all"), *rest = list, *word;
	int result = 0;

	*settings = (struct stack_settings){ .slow_sync = DEFAULT_SLOW_SYNC };
	while (result == 0 && (word = strsep(&rest, ","))) {
		if (!take_choice(settings, word))
			result = error_set(
				err, EINVAL,
				"--stacks does not know '%s'.\nIt takes all, none, or a list of sync[:DURATION], alloc, failed, collective, open, signal and attach.",
				word);
	}
	free(list);
	return result;
}

int sample_period_parse(int64_t *period, const struct capture_options *options, struct error *err)
{
	int64_t frequency = DEFAULT_FREQUENCY;
	bool on = options->sample && strcmp(options->sample, "none") != 0;

	if (on && strcmp(options->sample, "cpu") != 0)
		return error_set(err, EINVAL, "--sample takes cpu or none, not '%s'",
				 options->sample);
	if (options->sample_frequency &&
	    !parse_integer(options->sample_frequency, 1, MAX_FREQUENCY, &frequency))
		return error_set(err, EINVAL,
				 "the sampling frequency is from 1 to %d a second, not '%s'",
				 MAX_FREQUENCY, options->sample_frequency);
	*period = on ? NS_PER_S / frequency : 0;
	return 0;
}

int64_t wall_period_of(const struct capture_options *options)
{
	int64_t frequency = DEFAULT_FREQUENCY;
	struct stack_settings settings;

	stack_settings_parse(&settings, options, NULL);
	if (!settings.wishes || (options->sample && strcmp(options->sample, "none") == 0))
		return 0;
	if (options->sample_frequency)
		parse_integer(options->sample_frequency, 1, MAX_FREQUENCY, &frequency);
	return NS_PER_S / frequency;
}
