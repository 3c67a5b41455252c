#include "import/foreign_database.h"

#include <errno.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/memory.h"

#define LONGEST_ROW (64 << 20)

static bool prepare(sqlite3 *database, char *sql, sqlite3_stmt **statement)
{
	int rc = sql ? sqlite3_prepare_v2(database, sql, -1, statement, NULL) : SQLITE_NOMEM;

	sqlite3_free(sql);
	return rc == SQLITE_OK;
}

sqlite3 *foreign_database_open(const char *path, struct error *why)
{
	struct buffer uri = { 0 };
	sqlite3 *database;
	int rc;

	/* An immutable file gets no lock and no journal, so it may lie where nothing can be
	 * written. */
	buffer_add_text(&uri, *path == '/' ? "file://" : "file:./");
	for (const char *at = path; *at; at++)
		buffer_printf(&uri, strchr("%?#", *at) ? "%%%02x" : "%c", *at);
	buffer_add_text(&uri, "?immutable=1");
	rc = sqlite3_open_v2(buffer_text(&uri), &database,
			     SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
	buffer_free(&uri);
	if (rc == SQLITE_OK) {
		sqlite3_db_config(database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
		sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
		sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
		/* Nothing is written. This lets a file be read that is shorter than it says. */
		sqlite3_db_config(database, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, NULL);
		sqlite3_drop_modules(database, NULL);
		sqlite3_limit(database, SQLITE_LIMIT_LENGTH, LONGEST_ROW);
		rc = sqlite3_exec(database, "PRAGMA cell_size_check = ON", NULL, NULL, NULL);
	}
	if (rc == SQLITE_OK)
		return database;
	error_set(why, EINVAL, "%s", sqlite3_errstr(rc));
	sqlite3_close(database);
	return NULL;
}

bool database_has_table(sqlite3 *database, const char *table)
{
	/* This fails for a view. */
	return sqlite3_table_column_metadata(database, "main", table, NULL, NULL, NULL, NULL, NULL,
					     NULL) == SQLITE_OK;
}

static void find_stored(sqlite3 *database, const char *table, const char *const *columns,
			bool *is_stored)
{
	enum {
		NAME = 1,
		HIDDEN = 6
	};
	sqlite3_stmt *info;

	if (!prepare(database, sqlite3_mprintf("PRAGMA table_xinfo(%Q)", table), &info))
		return;
	while (sqlite3_step(info) == SQLITE_ROW) {
		for (size_t i = 0; columns[i]; i++)
			is_stored[i] |= !cell_number(info, HIDDEN) &&
					strcasecmp(cell_text(info, NAME), columns[i]) == 0;
	}
	sqlite3_finalize(info);
}

bool database_each_row(sqlite3 *database, const char *table, const char *const *columns,
		       bool (*visit)(void *context, sqlite3_stmt *row), void *context)
{
	bool is_stored[MOST_COLUMNS] = { false };
	struct buffer list = { 0 };
	sqlite3_stmt *row;
	int rc = SQLITE_ERROR;

	if (!database_has_table(database, table))
		return true;
	find_stored(database, table, columns, is_stored);
	for (size_t i = 0; columns[i]; i++)
		buffer_printf(&list, is_stored[i] ? "%s\"%s\"" : "%sNULL AS \"%s\"", i ? ", " : "",
			      columns[i]);
	if (prepare(database,
		    sqlite3_mprintf("SELECT %s FROM \"%w\" NOT INDEXED", buffer_text(&list), table),
		    &row)) {
		while ((rc = sqlite3_step(row)) == SQLITE_ROW && visit(context, row))
			;
		sqlite3_finalize(row);
	}
	buffer_free(&list);
	return rc == SQLITE_DONE || rc == SQLITE_ROW;
}

int64_t cell_number(sqlite3_stmt *row, int column)
{
	return sqlite3_column_type(row, column) == SQLITE_INTEGER
		       ? sqlite3_column_int64(row, column)
		       : -1;
}

const char *cell_text(sqlite3_stmt *row, int column)
{
	const unsigned char *text = sqlite3_column_type(row, column) == SQLITE_TEXT
					    ? sqlite3_column_text(row, column)
					    : NULL;

	return text ? (const char *)text : "";
}
