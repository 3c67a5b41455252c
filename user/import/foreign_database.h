/*
 * Reads the plain tables of an SQLite database that anyone may have written. It changes no file,
 * and runs none of the database's own views, triggers, virtual tables or generated columns.
 */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define MOST_COLUMNS 24

/* NULL, with a clause in `why`, if it cannot be opened. sqlite3_close() ends it. */
sqlite3 *foreign_database_open(const char *path, struct error *why);

bool database_has_table(sqlite3 *database, const char *table);

/*
 * Visits each row, until `visit` returns false. The statement's columns are `columns`, which end
 * with a NULL; one that the table lacks is NULL. A table that is not there has no rows. Returns
 * false if the table is damaged.
 */
bool database_each_row(sqlite3 *database, const char *table, const char *const *columns,
		       bool (*visit)(void *context, sqlite3_stmt *row), void *context);

/* -1 unless the cell holds an integer. */
int64_t cell_number(sqlite3_stmt *row, int column);
/* "" unless it holds a text. Valid until the next row. */
const char *cell_text(sqlite3_stmt *row, int column);
