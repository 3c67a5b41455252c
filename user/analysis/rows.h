/*
 * Where a summary puts its table, a cell at a time, knowing nothing of how it is shown. A text
 * must stay valid until row_end(). export/table.h provides the receiving end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"

#define ROW_MAX_CELLS 32

enum cell_kind {
	CELL_UNKNOWN, /* blank, or null */
	CELL_TEXT,
	CELL_SYMBOL, /* the name of a kernel or a function, which people see shortened */
	CELL_INT,    /* an amount, which people see with thousands separators */
	CELL_ID,     /* a rank, a pid or a result, which they do not */
	CELL_REAL,   /* shown with `decimals` decimals */
};

struct cell {
	enum cell_kind kind;
	union {
		const char *text;
		int64_t integer;
		double real;
	};
	int decimals;
};

struct rows {
	void (*take)(struct rows *rows, const struct cell *cells, size_t count);
	bool by_rank; /* row_end() puts `rank` before the cells */
	int32_t rank;
	uint64_t row_count;
	struct buffer notes; /* a line each */
	struct cell cells[1 + ROW_MAX_CELLS];
	size_t cell_count;
};

void row_text(struct rows *rows, const char *text);   /* NULL is unknown */
void row_symbol(struct rows *rows, const char *name); /* the same */
void row_int(struct rows *rows, int64_t value);
void row_id(struct rows *rows, int64_t value);
void row_real(struct rows *rows, double value); /* with one decimal; unknown unless finite */
void row_unknown(struct rows *rows);

/* For amounts and ids of which a negative one means unknown. */
void row_known_int(struct rows *rows, int64_t value);
void row_known_id(struct rows *rows, int64_t value);
void row_megabytes(struct rows *rows, double bytes); /* as nsys: millions, with three decimals */

/* A row must have as many cells as the table has columns. */
void row_end(struct rows *rows);

/* A remark on the table, for people. Saying the same again adds nothing. */
void rows_note(struct rows *rows, const char *format, ...) PRINTF_LIKE(2, 3);
