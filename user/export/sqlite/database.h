/*
 * An SQLite file with the tables of tables.h, written in one transaction. After the first failure,
 * which is left in sink->failure, nothing more is written.
 */
#pragma once

#include <sqlite3.h>

#include "base/map.h"
#include "export/fields.h"
#include "export/sink.h"
#include "export/sqlite/tables.h"

/* A value for a CELL_GIVEN column. All zeros is NULL. */
struct given {
	enum {
		GIVEN_NULL,
		GIVEN_INTEGER,
		GIVEN_TEXT
	} type;
	int64_t integer;
	const char *text;
};

struct database {
	struct sink *sink;
	sqlite3 *handle;
	sqlite3_stmt *inserts[TABLE_COUNT];
	struct map hosts, strings;
	size_t evictable_bytes;
	int64_t string_count;
	struct buffer scratch;
};

void database_open(struct database *database, struct sink *sink);
void database_commit(struct database *database);
void database_close(struct database *database);

/* `event` may be NULL if the table takes nothing from one. Returns whether it added a row. */
bool database_insert(struct database *database, enum table_id table, const struct event *event,
		     const struct given *values, size_t count);

#define INSERT(database, table, event, ...)                                                        \
	database_insert(database, table, event, (const struct given[]){ __VA_ARGS__ },             \
			sizeof((const struct given[]){ __VA_ARGS__ }) / sizeof(struct given))

static inline struct given integer(int64_t value)
{
	return (struct given){ GIVEN_INTEGER, value };
}

static inline struct given integer_if(bool known, int64_t value)
{
	return (struct given){ known ? GIVEN_INTEGER : GIVEN_NULL, value };
}

static inline struct given text(const char *value)
{
	return (struct given){ value ? GIVEN_TEXT : GIVEN_NULL, .text = value };
}

/*
 * The string's row in StringIds. To bound memory, a string that is not `lasting` may get a second
 * row after tens of megabytes of others.
 */
int64_t database_string(struct database *database, const char *string, bool lasting);

/* nsys's globalPid, whose low 24 bits are free for a tid. Hosts differ in the top 16. */
int64_t database_global_pid(struct database *database, const struct process *process);
int64_t database_global_tid(struct database *database, const struct thread *thread);
