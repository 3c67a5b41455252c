/* The notations of nsys's --filter-time and --filter-nvtx. */
#include <ctype.h>
#include <math.h>

#include "base/text.h"
#include "trace/filter.h"
#include "trace/format.h"

static const struct time_unit {
	const char *name, *long_name;
	double ns;
} units[] = {
	{ "", "", 1 },	     { "ns", "nsec", 1 },  { "us", "usec", 1e3 },   { "ms", "msec", 1e6 },
	{ "s", "sec", 1e9 }, { "m", "min", 60e9 }, { "h", "hour", 3600e9 },
};

static bool is_word(const char *word, const char *text, size_t length)
{
	return strlen(word) == length && strncmp(word, text, length) == 0;
}

static double take_unit(const char **text)
{
	const char *word = *text;
	size_t length;

	while (isalpha((unsigned char)**text))
		++*text;
	length = (size_t)(*text - word);
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (is_word(units[i].name, word, length) ||
		    is_word(units[i].long_name, word, length))
			return units[i].ns;
	}
	return NAN;
}

/* A sum of values with units, such as 1s500ms. Leaves `time` alone if there are none. */
static bool parse_time(const char *text, const char *end, int64_t *time)
{
	double sum = 0;

	if (text == end)
		return true;
	while (text < end) {
		char *after;
		double value = strtod(text, &after);

		if (after == text)
			return false;
		text = after;
		sum += value * take_unit(&text);
		text += *text == ':';
	}
	if (isnan(sum))
		return false;
	*time = llround(fmin(fmax(sum, (double)-LIMIT_WALL_TIME), (double)LIMIT_WALL_TIME));
	return true;
}

bool filter_set_time(struct filter *filter, const char *text)
{
	const char *slash = strchr(text, '/');
	int64_t from = INT64_MIN, to = INT64_MAX;

	if (!slash || strlen(text) == 1 || !parse_time(text, slash, &from) ||
	    !parse_time(slash + 1, slash + strlen(slash), &to) || from > to)
		return false;
	filter->time.count = 0;
	spans_add(&filter->time, from, to);
	return true;
}

bool filter_set_range(struct filter *filter, const char *text)
{
	char *slash;

	free(filter->range_name);
	filter->range_name = xstrdup(text);
	filter->range_instance = 0;
	slash = strrchr(filter->range_name, '/');
	if (slash && strcmp(slash, "/all") == 0) {
		filter->range_instance = FILTER_ALL_INSTANCES;
		*slash = '\0';
	} else if (slash && parse_integer(slash + 1, 0, INT32_MAX, &filter->range_instance)) {
		*slash = '\0';
	}
	filter->instance_given = slash && !*slash;
	return *filter->range_name;
}
