#include "export/sqlite/database.h"

#include <errno.h>

#include "base/text.h"
#include "export/digits.h"

#define MAX_EVICTABLE_BYTES (48 << 20)
#define ENTRY_OVERHEAD 112
#define ID_MASK 0xffffff

struct string_id {
	int64_t id;
	bool lasting;
};

static void check(struct database *database, int result)
{
	int code;

	if (result == SQLITE_OK || result == SQLITE_DONE || database->sink->failure)
		return;
	code = result == SQLITE_FULL ? ENOSPC : sqlite3_system_errno(database->handle);
	database->sink->failure = code ? code : EIO;
}

static void execute(struct database *database, const char *sql)
{
	if (!database->sink->failure)
		check(database, sqlite3_exec(database->handle, sql, NULL, NULL, NULL));
}

static void create_table(struct database *database, enum table_id id)
{
	const struct table *table = &tables[id];
	struct buffer create = { 0 }, insert = { 0 };

	buffer_printf(&create, "CREATE TABLE %s (", table->name);
	buffer_printf(&insert, "INSERT %sINTO %s VALUES (",
		      table->skips_repeats ? "OR IGNORE " : "", table->name);
	for (const struct column *column = table->columns; column->name; column++) {
		const char *comma = column == table->columns ? "" : ",";

		buffer_printf(&create, "%s\n    %s %s", comma, column->name, column->type);
		buffer_printf(&insert, "%s?", comma);
	}
	if (table->constraint)
		buffer_printf(&create, ",\n    %s", table->constraint);
	buffer_add_text(&create, "\n)");
	buffer_add_text(&insert, ")");
	execute(database, buffer_text(&create));
	check(database, sqlite3_prepare_v2(database->handle, buffer_text(&insert), -1,
					   &database->inserts[id], NULL));
	buffer_free(&create);
	buffer_free(&insert);
}

/*
 * SQLite opens the file again by name, and must not follow a link put in its place since. It can
 * only refuse links anywhere in a path, so the directory's are resolved first.
 */
static char *resolve_directory(const char *path)
{
	const char *name = path_basename(path);
	char *directory = xasprintf("%.*s.", (int)(name - path), path);
	char *real = realpath(directory, NULL);
	char *resolved = xasprintf("%s/%s", real ? real : directory, name);

	free(real);
	free(directory);
	return resolved;
}

void database_open(struct database *database, struct sink *sink)
{
	const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_NOFOLLOW;
	char *path = resolve_directory(sink->temporary);

	*database = (struct database){ .sink = sink };
	/* The file is private until it is whole, so it needs no locks and no journal. */
	check(database, sqlite3_open_v2(path, &database->handle, flags, "unix-none"));
	free(path);
	execute(database, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
	for (int id = 0; id < TABLE_COUNT && !sink->failure; id++)
		create_table(database, id);
	execute(database, enum_tables_sql);
}

void database_commit(struct database *database)
{
	execute(database, "COMMIT");
}

void database_close(struct database *database)
{
	for (int id = 0; id < TABLE_COUNT; id++)
		sqlite3_finalize(database->inserts[id]);
	sqlite3_close(database->handle);
	map_clear(&database->hosts);
	map_clear(&database->strings);
	buffer_free(&database->scratch);
}

int64_t database_string(struct database *database, const char *string, bool lasting)
{
	struct string_id *entry;
	bool added;

	if (database->evictable_bytes > MAX_EVICTABLE_BYTES) {
		map_for_each(entry, &database->strings) {
			if (!entry->lasting)
				map_remove(&database->strings, entry);
		}
		database->evictable_bytes = 0;
	}
	entry = map_obtain_text(&database->strings, string, sizeof(*entry), &added);
	entry->lasting |= lasting;
	if (added) {
		entry->id = ++database->string_count;
		database->evictable_bytes += strlen(string) + ENTRY_OVERHEAD;
		INSERT(database, TABLE_STRINGS, NULL, integer(entry->id), text(string));
	}
	return entry->id;
}

int64_t database_global_pid(struct database *database, const struct process *process)
{
	const struct capture_info *capture = process->capture;
	uint64_t key[] = { hash_bytes(capture->host, strlen(capture->host)),
			   hash_bytes(capture->boot_id, strlen(capture->boot_id)) };
	int64_t *host = map_obtain(&database->hosts, key, sizeof(key), sizeof(*host), NULL);

	if (!*host)
		*host = (int64_t)(map_count(&database->hosts) & INT16_MAX);
	return *host << 48 | (int64_t)(process->pid & ID_MASK) << 24;
}

int64_t database_global_tid(struct database *database, const struct thread *thread)
{
	return database_global_pid(database, thread->process) | (thread->tid & ID_MASK);
}

static struct given field_value(struct database *database, const struct event *event,
				const struct column *column)
{
	int field = type_field(event->type, column->field);
	const char *name = field_text(event, field);

	if (!event_has_at(event, field))
		return text(NULL);
	if (name && column->cell == CELL_FIELD_ID)
		return integer(database_string(database, name, false));
	if (name)
		return text(name);
	if (event->type->fields[field].type != VALUE_HEX)
		return integer(event->values[field].i);
	digits_add_hex(&database->scratch, event->values[field].u);
	return text(buffer_text(&database->scratch));
}

static struct given cell_value(struct database *database, const struct event *event,
			       const struct column *column)
{
	int ret = number_field(event->type, FIELD_RET);
	const struct thread *thread = event->thread;
	struct json json = { .out = &database->scratch };

	database->scratch.size = 0;
	switch (column->cell) {
	case CELL_START:
		return integer(event->ts);
	case CELL_END:
		return integer(event_end(event));
	case CELL_HOST:
		return text(event->capture->host);
	case CELL_RANK:
		return thread && thread->process->rank >= 0 ? integer(thread->process->rank)
							    : text(NULL);
	case CELL_GLOBAL_PID:
		return thread ? integer(database_global_pid(database, thread->process))
			      : text(NULL);
	case CELL_GLOBAL_TID:
		return thread ? integer(database_global_tid(database, thread)) : text(NULL);
	case CELL_KIND:
		return text(event_kind_name(event->type->kind));
	case CELL_NAME:
		return text(event_name(event));
	case CELL_NAME_ID:
		return integer(database_string(database, event_name(event),
					       !event_text(event, FIELD_NAME, NULL)));
	case CELL_CATEGORY:
		return text(event->type->category);
	case CELL_RETURN_VALUE:
		return event_has_at(event, ret) ? integer(event->values[ret].i) : text(NULL);
	case CELL_IS_OPEN:
		return integer((event->flags & EVENT_OPEN) != 0);
	case CELL_ARGS:
		json_fields(&json, NULL, event, argument_fields(event->type));
		return text(buffer_text(json.out));
	case CELL_STACK:
		if (event->stack)
			json_stack(&json, NULL, event->stack);
		return text(event->stack ? buffer_text(json.out) : NULL);
	default:
		return field_value(database, event, column);
	}
}

static int bind_value(sqlite3_stmt *insert, int position, struct given value)
{
	struct buffer valid = { 0 };

	if (value.type == GIVEN_NULL)
		return sqlite3_bind_null(insert, position);
	if (value.type == GIVEN_INTEGER)
		return sqlite3_bind_int64(insert, position, value.integer);
	add_valid_utf8(&valid, value.text);
	return sqlite3_bind_text(insert, position, buffer_text(&valid), -1, free);
}

bool database_insert(struct database *database, enum table_id table, const struct event *event,
		     const struct given *values, size_t count)
{
	const struct column *columns = tables[table].columns;
	sqlite3_stmt *insert = database->inserts[table];
	size_t used = 0;

	if (database->sink->failure)
		return false;
	for (int i = 0; columns[i].name; i++) {
		struct given value = integer_if(columns[i].cell == CELL_ZERO, 0);

		if (columns[i].cell == CELL_GIVEN && used < count)
			value = values[used++];
		else if (columns[i].cell > CELL_ZERO && event)
			value = cell_value(database, event, &columns[i]);
		check(database, bind_value(insert, i + 1, value));
	}
	check(database, sqlite3_step(insert));
	sqlite3_reset(insert);
	return sqlite3_changes(database->handle) > 0;
}
