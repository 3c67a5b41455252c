/*
 * Prints rows as aligned columns, CSV or a JSON array of objects, in bounded memory. It appends to
 * a sink of the caller's, and borrows the column titles.
 */
#pragma once

#include "analysis/rows.h"
#include "base/memory.h"
#include "export/sink.h"

enum table_format {
	TABLE_FORMAT_COLUMN,
	TABLE_FORMAT_CSV,
	TABLE_FORMAT_JSON,
};

struct table {
	struct rows rows; /* give it the cells */
	enum table_format format;
	struct sink *sink;
	size_t column_count;
	struct table_column {
		const char *title;
		size_t width;
		bool is_text;
	} columns[1 + ROW_MAX_CELLS];
	struct buffer held; /* the first rows, until they have set the widths; cells end in NUL */
	bool started;
};

/* False for a name that is none of column, csv and json. */
bool table_format_parse(const char *name, enum table_format *format);

/* `titles` ends with NULL. With `by_rank`, a column "Rank" comes before them. */
void table_begin(struct table *table, struct sink *sink, enum table_format format,
		 const char *const *titles, bool by_rank);

/* Columns with no rows print nothing. The caller frees table->rows.notes. */
void table_end(struct table *table);
