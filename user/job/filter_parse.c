/* The notations of nsys's --filter-time and --filter-nvtx. */
#include <math.h>

#include "base/text.h"
#include "job/filter.h"
#include "trace/format.h"

/* A sum of values with units, such as 1s500ms. Leaves `time` alone if there are none. */
static bool parse_time(const char *text, const char *end, int64_t *time)
{
	double sum = 0;

	text = skip_spaces(text);
	if (text == end)
		return true;
	while (text < end) {
		char *after;
		double value = strtod(text, &after);

		if (after == text)
			return false;
		text = after;
		sum += value * take_time_unit(&text, 1);
		text = skip_spaces(text + (*text == ':'));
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

	if (!slash || (skip_spaces(text) == slash && !*skip_spaces(slash + 1)) ||
	    !parse_time(text, slash, &from) || !parse_time(slash + 1, slash + strlen(slash), &to) ||
	    from > to)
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
