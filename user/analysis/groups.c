#include "analysis/groups.h"

#include "base/text.h"

/* The key begins with the name and its NUL, so that the map's copy of it serves as the name. */
static struct group *obtain(struct groups *groups, const void *key, size_t key_size, size_t size)
{
	struct group *group = map_find(&groups->map, key, key_size);

	if (group)
		return group;
	if (map_count(&groups->map) < GROUP_LIMIT)
		group = map_obtain(&groups->map, key, key_size, size, NULL);
	else
		group = map_obtain_text(&groups->map, GROUP_OF_OTHERS, size, NULL);
	if (!group->name)
		groups->bytes += MAP_ENTRY_BYTES + size + key_size;
	group->name = map_key(group);
	group->owner = groups;
	return group;
}

/*
 * A reader hands over one text at one address for a while, and comparing is cheaper than hashing.
 */
void *group_named(struct groups *groups, const char *name, size_t size)
{
	struct group **recent = &groups->recent[hash_address(name) % ARRAY_SIZE(groups->recent)];

	if (!*recent || strcmp((*recent)->name, name) != 0)
		*recent = obtain(groups, name, strlen(name), size);
	return *recent;
}

void *group_keyed(struct groups *groups, const char *name, const void *key, size_t key_size,
		  size_t size)
{
	groups->key.size = 0;
	buffer_add(&groups->key, name, strlen(name) + 1);
	buffer_add(&groups->key, key, key_size);
	return obtain(groups, groups->key.data, groups->key.size, size);
}

static int compare_groups(const void *left, const void *right)
{
	const struct group *a = *(struct group *const *)left, *b = *(struct group *const *)right;

	if (group_time(a) != group_time(b))
		return COMPARE(group_time(b), group_time(a));
	if (a->timing.count != b->timing.count)
		return COMPARE(b->timing.count, a->timing.count);
	return strcmp(a->name, b->name);
}

void groups_sort(struct groups *groups, struct rows *rows)
{
	struct group *group;

	groups->sorted.count = 0;
	groups->total = 0;
	map_for_each(group, &groups->map) {
		*vec_add(&groups->sorted) = group;
		groups->total += (double)group_time(group);
		if (group->open)
			rows_note(rows,
				  "What was still open at the end counts until it was last seen.");
	}
	if (groups->sorted.count > GROUP_LIMIT)
		rows_note(rows, "Names after the first %s are gathered in '" GROUP_OF_OTHERS "'.",
			  format_count(GROUP_LIMIT).text);
	vec_sort(&groups->sorted, compare_groups);
}

void groups_free(struct groups *groups)
{
	struct group *group;

	map_for_each(group, &groups->map)
		timing_free(&group->timing);
	map_clear(&groups->map);
	vec_free(&groups->by_type);
	vec_free(&groups->sorted);
	buffer_free(&groups->key);
	memset(groups->recent, 0, sizeof(groups->recent));
	groups->bytes = 0;
}

size_t groups_size(const void *state)
{
	return ((const struct groups *)state)->bytes;
}

void row_timing(struct rows *rows, const struct groups *groups, struct group *group)
{
	row_real(rows, group_share(groups, group));
	row_int(rows, group->timing.total);
	row_int(rows, (int64_t)group->timing.count);
	row_spread(rows, &group->timing);
}

void row_spread(struct rows *rows, const struct timing *timing)
{
	row_real(rows, timing_mean(timing));
	row_real(rows, timing_median(timing));
	row_known_int(rows, timing->count ? timing->min : -1);
	row_known_int(rows, timing->count ? timing->max : -1);
	row_real(rows, timing_deviation(timing));
}

void finish_timing_report(void *state, struct rows *rows)
{
	struct groups *groups = state;

	groups_sort(groups, rows);
	vec_for_each(group, &groups->sorted) {
		row_timing(rows, groups, *group);
		row_text(rows, (*group)->name);
		row_end(rows);
	}
	groups_free(groups);
}
