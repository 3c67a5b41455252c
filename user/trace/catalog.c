#include "trace/catalog.h"

#include "trace/join.h"

#define ENTRY_OVERHEAD 96

void catalog_init(struct catalog *catalog)
{
	pthread_mutex_init(&catalog->lock, NULL);
}

void catalog_free(struct catalog *catalog)
{
	pthread_mutex_destroy(&catalog->lock);
	map_clear(&catalog->blobs);
	map_clear(&catalog->types);
	map_clear(&catalog->process_keys);
	map_clear(&catalog->thread_keys);
	vec_free(&catalog->processes);
	vec_free(&catalog->threads);
}

static void *obtain(struct catalog *catalog, struct map *map, const void *key, size_t key_size,
		    size_t value_size, bool *added)
{
	void *value = map_obtain(map, key, key_size, value_size, added);

	if (*added)
		catalog->memory += key_size + value_size + ENTRY_OVERHEAD;
	return value;
}

/* Equal contents get equal addresses, so whatever is made of blobs can be compared as bytes. */
static const void *keep(struct catalog *catalog, const void *data, size_t size)
{
	bool added;

	return map_key(obtain(catalog, &catalog->blobs, data, size, 0, &added));
}

const char *catalog_string(struct catalog *catalog, struct slice *in)
{
	struct slice text = take_slice(in, take_count(in, LIMIT_TEXT));

	return keep(catalog, text.at, slice_size(&text));
}

static const struct attribute *take_attributes(struct catalog *catalog, struct slice *in,
					       uint32_t *count)
{
	struct attribute attributes[LIMIT_ATTRIBUTES];

	*count = (uint32_t)take_count(in, LIMIT_ATTRIBUTES);
	for (uint32_t i = 0; i < *count; i++) {
		attributes[i].key = catalog_string(catalog, in);
		attributes[i].value = catalog_string(catalog, in);
	}
	return *count ? keep(catalog, attributes, *count * sizeof(*attributes)) : NULL;
}

void catalog_capture(struct catalog *catalog, struct slice *in, struct capture_info *info)
{
	info->host = catalog_string(catalog, in);
	info->boot_id = catalog_string(catalog, in);
	info->wall_start = (int64_t)take_varint(in);
	info->clock_uncertainty = take_signed(in);
	info->attributes = take_attributes(catalog, in, &info->attribute_count);
	if (info->wall_start < 0 || info->wall_start > LIMIT_WALL_TIME ||
	    !time_is_valid(info->clock_uncertainty))
		slice_fail(in);
}

const struct enum_name *catalog_enum(struct catalog *catalog, struct slice *in)
{
	size_t count = take_count(in, MIN(LIMIT_ENUM_NAMES, slice_size(in)));
	struct enum_name *names = xcalloc(count + 1, sizeof(*names));
	const struct enum_name *kept;

	for (size_t i = 0; i < count; i++) {
		names[i].value = take_signed(in);
		names[i].name = catalog_string(catalog, in);
	}
	kept = keep(catalog, names, (count + 1) * sizeof(*names));
	free(names);
	return kept;
}

const struct event_type *catalog_type(struct catalog *catalog, struct event_type *type)
{
	struct event_type *kept;
	bool added;

	type->fields = keep(catalog, type->fields, type->field_count * sizeof(*type->fields));
	kept = obtain(catalog, &catalog->types, type, sizeof(*type), sizeof(*kept), &added);
	if (added) {
		*kept = *type;
		event_type_bind(kept);
		kept->index = (uint32_t)map_count(&catalog->types) - 1;
	}
	return kept;
}

static int32_t take_rank(struct slice *in)
{
	int64_t rank = take_signed(in);

	return rank >= 0 && rank <= INT32_MAX ? (int32_t)rank : -1;
}

const struct process *catalog_process(struct catalog *catalog, struct slice *in,
				      const struct capture_info *capture)
{
	uint64_t key[] = { capture->index, take_varint(in) };
	struct process parsed = { .capture = capture }, *kept;
	const struct process *twin;
	bool added;

	parsed.revision = (uint32_t)take_varint(in);
	parsed.pid = (int32_t)take_signed(in);
	parsed.ppid = (int32_t)take_signed(in);
	parsed.start_time = take_varint(in);
	parsed.exec_count = (uint32_t)take_varint(in);
	parsed.rank = take_rank(in);
	parsed.local_rank = take_rank(in);
	parsed.world_size = take_rank(in);
	parsed.comm = catalog_string(catalog, in);
	parsed.command = catalog_string(catalog, in);
	parsed.job = catalog_string(catalog, in);
	parsed.attributes = take_attributes(catalog, in, &parsed.attribute_count);
	if (in->bad)
		return NULL;
	if (catalog->joins && (twin = joins_find_process(catalog->joins, &parsed)))
		return twin;

	kept = obtain(catalog, &catalog->process_keys, key, sizeof(key), sizeof(*kept), &added);
	parsed.index = added ? (uint32_t)catalog->processes.count : kept->index;
	if (added)
		*vec_add(&catalog->processes) = kept;
	if (added || parsed.revision > kept->revision)
		*kept = parsed;
	return kept;
}

const struct thread *catalog_thread(struct catalog *catalog, struct slice *in,
				    const struct process *process,
				    const struct capture_info *capture)
{
	uint64_t key[] = { (uint64_t)capture->index << 32 | process->index, take_varint(in) };
	struct thread parsed = { .process = process }, *kept;
	const struct thread *twin;
	bool added;

	parsed.revision = (uint32_t)take_varint(in);
	parsed.tid = (int32_t)take_signed(in);
	parsed.comm = catalog_string(catalog, in);
	if (in->bad)
		return NULL;
	if (process->capture != capture &&
	    (twin = joins_find_thread(catalog->joins, &parsed, capture)))
		return twin;

	kept = obtain(catalog, &catalog->thread_keys, key, sizeof(key), sizeof(*kept), &added);
	parsed.index = added ? (uint32_t)catalog->threads.count : kept->index;
	if (added)
		*vec_add(&catalog->threads) = kept;
	if (added || parsed.revision > kept->revision)
		*kept = parsed;
	return kept;
}
