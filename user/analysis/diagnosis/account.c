#include "analysis/diagnosis/account.h"

#include <math.h>

#define CERTAINTY 3 /* standard deviations */

void account_add_some(struct account *account, const struct job_process *process,
		      const struct step *step, double weight)
{
	struct unpacked_times room;
	const struct step_times *times = step_read(step, &room);

	account->from = account->steps ? MIN(account->from, step->turn_start) : step->turn_start;
	account->until = account->steps++ ? MAX(account->until, step->end) : step->end;
	account->compiles += step->compiles;
	account->backlogs += step_filled_queue(step);
	account->time += (int64_t)(weight * (double)step_turn(step));
	account->hidden += (int64_t)(weight * (double)step->hidden);
	account->period = MAX(account->period, process->samples.period);
	for (enum time_part part = 0; part < TIME_PARTS; part++)
		account->parts[part] += (int64_t)(weight * (double)times->parts[part]);
	for (enum phase phase = 0; phase < PHASES; phase++)
		account->phases[phase] += weight * times->phases[phase];
	vec_for_each(share, &times->shares) {
		struct share *sum =
			map_obtain_id(&account->sites, (uintptr_t)share->site, sizeof(*sum), NULL);

		sum->site = share->site;
		sum->time += (int64_t)(weight * (double)share->time);
	}
}

void account_add(struct account *account, const struct job_process *process,
		 const struct step *step)
{
	account_add_some(account, process, step, 1);
}

void account_clear(struct account *account)
{
	map_clear(&account->sites);
	*account = (struct account){ 0 };
}

struct difference difference_of(const struct account *more, const struct account *usual)
{
	struct difference difference = { more, usual };

	for (enum time_part part = 0; part < TIME_PARTS; part++) {
		difference.parts[part] = per_step(more, more->parts[part]) -
					 (usual ? per_step(usual, usual->parts[part]) : 0);
		difference.total += part == TIME_WAIT ? 0 : difference.parts[part];
	}
	return difference;
}

/*
 * On a busy machine, more work also means more waiting for a CPU. So that waiting is the cause only
 * when it is most of the delay, and does not count against another cause.
 */
enum time_part cause_of_delay(const int64_t *parts, int64_t total)
{
	int64_t cpu = MAX(parts[TIME_CPU_THROTTLED] + parts[TIME_CPU_CONTENTION], 0);
	enum time_part largest = TIME_OTHER;

	for (enum time_part part = 0; part < TIME_PARTS; part++) {
		if (time_parts[part].specific &&
		    (largest == TIME_OTHER || parts[part] > parts[largest]))
			largest = part;
	}
	if (parts[largest] >= total / 5 && parts[largest] >= (total - cpu) / 2)
		return largest;
	if (parts[TIME_CPU_THROTTLED] >= total / 3)
		return TIME_CPU_THROTTLED;
	return cpu >= total / 3 * 2 ? TIME_CPU_CONTENTION : TIME_OTHER;
}

/* The time of a step in the sites that have something in common. */
struct group {
	const struct site *site; /* the costliest */
	double more, usual, costliest, variance;
};

/* Returns the text that groups a site, or NULL to leave it out. */
typedef const char *grouping(const struct site *site, struct buffer *scratch);

struct search {
	const struct difference *difference;
	uint32_t parts;
	const char *function; /* if not NULL, only its sites */
};

static bool is_searched(const struct search *search, const struct site *site)
{
	return (search->parts & PART_BIT(site->part)) &&
	       (site->holds_gil || !(search->parts & HOLDING_GIL)) &&
	       (!search->function || strcmp(search->function, site->line->function) == 0);
}

static void add_to_groups(struct map *groups, const struct search *search, grouping *key_of,
			  const struct account *account)
{
	double steps = account ? (double)account->steps : 0;
	struct buffer scratch = { 0 };
	const struct share *share;

	if (!account || !account->steps)
		return;
	map_for_each(share, &account->sites) {
		const char *key =
			is_searched(search, share->site) ? key_of(share->site, &scratch) : "";
		double time = (double)share->time / steps;
		struct group *group =
			*key ? map_obtain_text(groups, key, sizeof(*group), NULL) : NULL;

		if (!group)
			continue;
		group->variance += time * (double)account->period / steps;
		if (account != search->difference->more) {
			group->usual += time;
			continue;
		}
		group->more += time;
		if (time > group->costliest) {
			group->site = share->site;
			group->costliest = time;
		}
	}
	buffer_free(&scratch);
}

/* Its site is NULL if no group has grown. `key` gets its text, if `texts` is given. */
static struct group largest_group(const struct search *search, grouping *key_of, struct map *texts,
				  const char **key)
{
	struct group largest = { 0 }, *group;
	struct map groups = { 0 };

	add_to_groups(&groups, search, key_of, search->difference->more);
	add_to_groups(&groups, search, key_of, search->difference->usual);
	map_for_each(group, &groups) {
		if (group->more - group->usual <= largest.more - largest.usual)
			continue;
		largest = *group;
		if (texts)
			*key = map_intern(texts, map_key(group));
	}
	map_clear(&groups);
	return largest;
}

static const char *by_function(const struct site *site, struct buffer *scratch)
{
	return site->line->function;
}

static const char *by_line(const struct site *site, struct buffer *scratch)
{
	return site->line->where;
}

static const char *by_resource(const struct site *site, struct buffer *scratch)
{
	return site->resource;
}

static const char *by_directory(const struct site *site, struct buffer *scratch)
{
	const char *slash = strrchr(site->resource, '/');

	scratch->size = 0;
	buffer_add(scratch, site->resource, slash ? (size_t)(slash + 1 - site->resource) : 0);
	return buffer_text(scratch);
}

/* One that has a tenth of the function's time, and as a file, half of that of its directory. */
static const char *find_resource(const struct search *search, double time, struct map *texts)
{
	const char *file = "", *directory = "";
	struct group one = largest_group(search, by_resource, texts, &file);
	struct group all = largest_group(search, by_directory, texts, &directory);
	double in_one = one.more - one.usual, in_all = all.more - all.usual;

	if (MAX(in_one, in_all) < time / 10)
		return "";
	return in_one >= in_all / 2 ? file : directory;
}

struct culprit find_culprit(const struct difference *difference, uint32_t parts, struct map *texts)
{
	struct search search = { difference, parts };
	struct group function = largest_group(&search, by_function, NULL, NULL), line;
	double time = function.more - function.usual, deviation = sqrt(function.variance);
	struct culprit culprit = { .resource = "" };

	if (!function.site || time < CERTAINTY * deviation)
		return culprit;
	search.function = function.site->line->function;
	line = largest_group(&search, by_line, NULL, NULL);
	if (!line.site)
		return culprit;
	culprit = (struct culprit){ line.site->line,	      "",
				    line.site->part,	      (int64_t)time,
				    (int64_t)(2 * deviation), line.usual < line.more / 10 };
	search.parts = ANY_PART;
	culprit.resource = find_resource(&search, time, texts);
	return culprit;
}

static int compare_line_times(const void *left, const void *right)
{
	const struct line_time *a = left, *b = right;

	return a->time != b->time ? COMPARE(b->time, a->time)
				  : strcmp(a->line->where, b->line->where);
}

void account_lines(const struct account *account, line_times *lines)
{
	struct line_sum {
		const struct code_line *line;
		int64_t parts[TIME_PARTS];
	} * sum;
	const struct share *share;
	struct map sums = { 0 };

	map_for_each(share, &account->sites) {
		if (!*share->site->line->where)
			continue;
		sum = map_obtain_text(&sums, share->site->line->where, sizeof(*sum), NULL);
		sum->line = share->site->line;
		sum->parts[share->site->part] += share->time;
	}
	map_for_each(sum, &sums) {
		struct line_time *line = vec_add(lines);

		line->line = sum->line;
		for (enum time_part part = 0; part < TIME_PARTS; part++) {
			line->time += sum->parts[part];
			line->part = sum->parts[part] > sum->parts[line->part] ? part : line->part;
		}
	}
	vec_sort(lines, compare_line_times);
	map_clear(&sums);
}
