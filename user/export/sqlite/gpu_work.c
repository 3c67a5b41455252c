#include "export/sqlite/gpu_work.h"

#include "base/text.h"
#include "job/launches.h"
#include "trace/transfers.h"

#define MOST_DEVICES 4096
#define ANONYMOUS "(anonymous namespace)"

/* nsys's shortName: without the result, the namespaces, template arguments and parameters. */
static const char *base_name(struct buffer *out, const char *name)
{
	int depth = 0;

	out->size = 0;
	for (const char *at = name; *at;) {
		size_t length = strcspn(at, " :<>(");

		if (length && !depth) {
			out->size = 0;
			buffer_add(out, at, length);
		} else if (text_starts_with(at, ANONYMOUS)) {
			length = strlen(ANONYMOUS);
		} else if (*at == '(' && !depth) {
			break;
		}
		depth += (*at == '<') - (*at == '>');
		at += MAX(length, 1);
	}
	return out->size ? buffer_text(out) : name;
}

/* nsys's queries join on the number alone, so each number gets one row whatever its host. */
static void list_device(struct gpu_writer *writer, struct database *database,
			const struct event *work)
{
	int64_t device = event_int(work, FIELD_DEVICE, -1);
	const char *model = event_text(work, FIELD_MODEL, NULL);
	bool added;

	if (device < 0 || map_count(&writer->listed) >= MOST_DEVICES)
		return;
	map_obtain_id(&writer->listed, (uint64_t)device, 0, &added);
	if (added)
		INSERT(database, TABLE_GPUS, NULL, integer(device), text(model), integer(device));
}

static struct given memory_of(const struct event *work, enum field_id field)
{
	return integer_if(event_has(work, field), memory_kind_of(work, field));
}

void gpu_writer_add(struct gpu_writer *writer, struct database *database, const struct event *work)
{
	struct given launch = integer_if(launch_id(work), launch_id(work));

	list_device(writer, database, work);
	if (event_is(work, CLASS_GPU_KERNEL))
		INSERT(database, TABLE_KERNEL, work, launch,
		       integer(database_string(database, base_name(&writer->name, event_name(work)),
					       false)));
	else if (work->type->id == TYPE_GPU_MEMSET)
		INSERT(database, TABLE_MEMSET, work, launch, memory_of(work, FIELD_DST_MEMORY));
	else if (work->type->id == TYPE_GPU_GRAPH)
		INSERT(database, TABLE_GRAPH, work, launch);
	else
		INSERT(database, TABLE_MEMCPY, work, launch, integer(copy_kind_of(work)),
		       memory_of(work, FIELD_SRC_MEMORY), memory_of(work, FIELD_DST_MEMORY));
}

void gpu_writer_free(struct gpu_writer *writer)
{
	map_clear(&writer->listed);
	buffer_free(&writer->name);
}

void add_transfer_kinds(struct database *database)
{
	for (int i = 0; i < COPY_KINDS; i++)
		INSERT(database, TABLE_COPY_KINDS, NULL, integer(i), text(copy_kinds[i].symbol),
		       text(copy_kinds[i].label));
	for (int i = 0; i < MEMORY_KINDS; i++)
		INSERT(database, TABLE_MEMORY_KINDS, NULL, integer(i), text(memory_kinds[i].symbol),
		       text(memory_kinds[i].label));
}
