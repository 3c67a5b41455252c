#include "analysis/rows.h"

#include <math.h>
#include <string.h>

static void add(struct rows *rows, bool known, struct cell cell)
{
	if (rows->cell_count < ROW_MAX_CELLS)
		rows->cells[++rows->cell_count] = known ? cell : (struct cell){ CELL_UNKNOWN };
}

void row_text(struct rows *rows, const char *text)
{
	add(rows, text, (struct cell){ CELL_TEXT, .text = text });
}

void row_symbol(struct rows *rows, const char *name)
{
	add(rows, name, (struct cell){ CELL_SYMBOL, .text = name });
}

void row_int(struct rows *rows, int64_t value)
{
	add(rows, true, (struct cell){ CELL_INT, .integer = value });
}

void row_id(struct rows *rows, int64_t value)
{
	add(rows, true, (struct cell){ CELL_ID, .integer = value });
}

void row_real(struct rows *rows, double value)
{
	add(rows, isfinite(value), (struct cell){ CELL_REAL, .real = value, .decimals = 1 });
}

void row_unknown(struct rows *rows)
{
	row_text(rows, NULL);
}

void row_known_int(struct rows *rows, int64_t value)
{
	add(rows, value >= 0, (struct cell){ CELL_INT, .integer = value });
}

void row_known_id(struct rows *rows, int64_t value)
{
	add(rows, value >= 0, (struct cell){ CELL_ID, .integer = value });
}

void row_megabytes(struct rows *rows, double bytes)
{
	add(rows, isfinite(bytes) && bytes >= 0,
	    (struct cell){ CELL_REAL, .real = bytes / 1e6, .decimals = 3 });
}

void row_end(struct rows *rows)
{
	rows->cells[0] =
		(struct cell){ rows->rank < 0 ? CELL_UNKNOWN : CELL_ID, .integer = rows->rank };
	rows->take(rows, rows->cells + !rows->by_rank, rows->cell_count + rows->by_rank);
	rows->cell_count = 0;
	rows->row_count++;
}

void rows_note(struct rows *rows, const char *format, ...)
{
	struct buffer line = { 0 };
	va_list args;

	va_start(args, format);
	buffer_vprintf(&line, format, args);
	va_end(args);
	buffer_add_text(&line, "\n");
	if (!strstr(buffer_text(&rows->notes), buffer_text(&line)))
		buffer_add(&rows->notes, line.data, line.size);
	buffer_free(&line);
}
