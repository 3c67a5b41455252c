#include "export/table.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/short_name.h"
#include "base/text.h"
#include "export/csv.h"
#include "export/json.h"

/* Later rows that are wider than all of these push their neighbours aside. */
#define HELD_BYTES (1 << 20)

/* One long name does not make every row long. */
#define WIDTH_LIMIT 72

bool table_format_parse(const char *name, enum table_format *format)
{
	static const char *const names[] = { "column", "csv", "json" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (strcasecmp(name, names[i]) == 0) {
			*format = (enum table_format)i;
			return true;
		}
	}
	return false;
}

static size_t width_of(const char *text)
{
	size_t width = 0;

	for (; *text; text++)
		width += (*text & 0xc0) != 0x80;
	return width;
}

static void add_grouped(struct buffer *out, bool negative, uint64_t magnitude)
{
	buffer_add_text(out, negative ? "-" : "");
	buffer_add_text(out, format_count(magnitude).text);
}

static bool has_text(const struct cell *cell)
{
	return cell->kind == CELL_TEXT || cell->kind == CELL_SYMBOL;
}

/* How many of its last decimal make one. */
static unsigned scale_of(const struct cell *cell)
{
	unsigned scale = 1;

	for (int i = 0; i < cell->decimals; i++)
		scale *= 10;
	return scale;
}

static void add_real(struct buffer *out, const struct cell *cell)
{
	unsigned scale = scale_of(cell);
	double scaled = round(fabs(cell->real) * scale);

	if (scaled > 1e19) {
		buffer_printf(out, "%.3g", cell->real);
		return;
	}
	add_grouped(out, cell->real < 0 && scaled > 0, (uint64_t)scaled / scale);
	buffer_printf(out, ".%0*d", cell->decimals, (int)((uint64_t)scaled % scale));
}

static double rounded(const struct cell *cell)
{
	return round(cell->real * scale_of(cell)) / scale_of(cell);
}

static void add_shown(struct buffer *out, const struct cell *cell)
{
	char *name;

	switch (cell->kind) {
	case CELL_UNKNOWN:
		buffer_add_text(out, "-");
		break;
	case CELL_TEXT:
		text_escape(out, cell->text);
		break;
	case CELL_SYMBOL:
		name = short_name(cell->text);
		text_escape(out, name);
		free(name);
		break;
	case CELL_INT:
		add_grouped(out, cell->integer < 0,
			    cell->integer < 0 ? 0 - (uint64_t)cell->integer
					      : (uint64_t)cell->integer);
		break;
	case CELL_ID:
		buffer_printf(out, "%" PRId64, cell->integer);
		break;
	case CELL_REAL:
		add_real(out, cell);
	}
}

static void add_repeated(struct buffer *out, char character, size_t count)
{
	memset(buffer_reserve(out, count), character, count);
	out->size += count;
}

static void add_aligned(struct table *table, size_t index, const char *text)
{
	const struct table_column *column = &table->columns[index];
	size_t padding = column->width - MIN(width_of(text), column->width);
	bool last = index + 1 == table->column_count;
	struct buffer *out = &table->sink->buffer;

	add_repeated(out, ' ', (index ? 2 : 1) + (column->is_text ? 0 : padding));
	buffer_add_text(out, text);
	if (last)
		buffer_add_text(out, "\n");
	else if (column->is_text)
		add_repeated(out, ' ', padding);
}

static void print_held(struct table *table)
{
	struct buffer *out = &table->sink->buffer;
	size_t index = 0;

	if (!table->started) {
		for (size_t i = 0; i < table->column_count; i++)
			add_aligned(table, i, table->columns[i].title);
		for (size_t i = 0; i < table->column_count; i++) {
			add_repeated(out, ' ', i ? 2 : 1);
			add_repeated(out, '-', table->columns[i].width);
		}
		buffer_add_text(out, "\n");
		table->started = true;
	}
	for (size_t at = 0; at < table->held.size;) {
		const char *text = (const char *)table->held.data + at;

		add_aligned(table, index, text);
		at += strlen(text) + 1;
		if (++index == table->column_count)
			index = 0;
	}
	table->held.size = 0;
}

static void take_for_columns(struct table *table, const struct cell *cells)
{
	for (size_t i = 0; i < table->column_count; i++) {
		struct table_column *column = &table->columns[i];
		size_t start = table->held.size, width;

		add_shown(&table->held, &cells[i]);
		buffer_add(&table->held, "", 1);
		if (table->started)
			continue;
		width = width_of((const char *)table->held.data + start);
		column->width = MAX(column->width, MIN(width, WIDTH_LIMIT));
		column->is_text |= has_text(&cells[i]);
	}
	if (table->started || table->held.size > HELD_BYTES)
		print_held(table);
}

static void take_for_csv(struct table *table, const struct cell *cells)
{
	struct csv csv = { &table->sink->buffer };

	for (const struct cell *cell = cells; cell < cells + table->column_count; cell++) {
		if (cell->kind == CELL_INT || cell->kind == CELL_ID)
			csv_int(&csv, cell->integer);
		else if (cell->kind == CELL_REAL)
			csv_double(&csv, cell->real, cell->decimals);
		else
			csv_text(&csv, has_text(cell) ? cell->text : NULL);
	}
	csv_end_row(&csv);
}

static void take_for_json(struct table *table, const struct cell *cells)
{
	struct json json = { &table->sink->buffer };

	buffer_add_text(json.out, table->started ? ",\n" : "\n");
	table->started = true;
	json_begin_object(&json, NULL);
	for (size_t i = 0; i < table->column_count; i++) {
		const char *key = table->columns[i].title;

		if (cells[i].kind == CELL_INT || cells[i].kind == CELL_ID)
			json_int(&json, key, cells[i].integer);
		else if (cells[i].kind == CELL_REAL)
			json_double(&json, key, rounded(&cells[i]));
		else
			json_text(&json, key, has_text(&cells[i]) ? cells[i].text : NULL);
	}
	json_end_object(&json);
}

static void take(struct rows *rows, const struct cell *cells, size_t count)
{
	struct table *table = (struct table *)rows;

	if (count != table->column_count)
		abort();
	if (table->format == TABLE_FORMAT_COLUMN)
		take_for_columns(table, cells);
	else if (table->format == TABLE_FORMAT_CSV)
		take_for_csv(table, cells);
	else
		take_for_json(table, cells);
	sink_drain(table->sink);
}

static void add_column(struct table *table, const char *title)
{
	table->columns[table->column_count++] = (struct table_column){ title, width_of(title) };
}

void table_begin(struct table *table, struct sink *sink, enum table_format format,
		 const char *const *titles, bool by_rank)
{
	struct csv csv = { &sink->buffer };

	*table = (struct table){ .rows = { take, by_rank, -1 }, .format = format, .sink = sink };
	if (by_rank)
		add_column(table, "Rank");
	while (*titles && table->column_count < ARRAY_SIZE(table->columns))
		add_column(table, *titles++);
	if (format == TABLE_FORMAT_JSON)
		buffer_add_text(&sink->buffer, "[");
	if (format != TABLE_FORMAT_CSV)
		return;
	for (size_t i = 0; i < table->column_count; i++)
		csv_text(&csv, table->columns[i].title);
	csv_end_row(&csv);
}

void table_end(struct table *table)
{
	if (table->format == TABLE_FORMAT_COLUMN && table->rows.row_count)
		print_held(table);
	if (table->format == TABLE_FORMAT_JSON)
		buffer_add_text(&table->sink->buffer, table->started ? "\n]" : "]");
	buffer_free(&table->held);
}
