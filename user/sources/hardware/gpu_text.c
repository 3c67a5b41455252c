#include "sources/hardware/gpu_text.h"

#include <ctype.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"

#define MAX_GPUS 256
#define MIB (1 << 20)

/* The columns that are not plain numbers. */
enum {
	INDEX_COLUMN,
	PCI_COLUMN,
	THROTTLE_COLUMN
};

/* clang-format off */
/* Newer drivers say clocks_event_reasons, and still accept the old name. */
static const struct {
	const char *query;
	enum field_id field;
	uint32_t scale;
} columns[] = {
	[INDEX_COLUMN]    = { "index" },
	[PCI_COLUMN]      = { "pci.bus_id" },
	[THROTTLE_COLUMN] = { "clocks_throttle_reasons.active" },
	{ "utilization.gpu",    FIELD_UTILIZATION,        1 },
	{ "utilization.memory", FIELD_MEMORY_UTILIZATION, 1 },
	{ "memory.used",        FIELD_MEMORY_USED,        MIB },
	{ "memory.total",       FIELD_MEMORY_TOTAL,       MIB },
	{ "clocks.sm",          FIELD_SM_MHZ,             1 },
	{ "clocks.mem",         FIELD_MEMORY_MHZ,         1 },
	{ "power.draw",         FIELD_POWER_MW,           1000 },
	{ "power.limit",        FIELD_POWER_LIMIT_MW,     1000 },
	{ "temperature.gpu",    FIELD_TEMPERATURE,        1 },
};

/* By bit. */
static const char *const throttle_reasons[] = {
	"gpu_idle", "applications_clocks_setting", "sw_power_cap", "hw_slowdown", "sync_boost",
	"sw_thermal_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown", "display_clock_setting",
};
/* clang-format on */

char *gpu_query_option(void)
{
	struct buffer option = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		buffer_printf(&option, "%s%s", i ? "," : "--query-gpu=", columns[i].query);
	return buffer_text(&option);
}

/* nvidia-smi writes 00000000:3B:00.0 and the driver 0000:3b:00, which is the form kept. */
static bool parse_pci(struct gpu_parser *parser, const char *text)
{
	unsigned long parts[3];
	char *end;

	for (int i = 0; i < 3; i++, text = end + 1) {
		parts[i] = strtoul(text, &end, 16);
		if (end == text || (i < 2 && *end != ':'))
			return false;
	}
	snprintf(parser->pci, sizeof(parser->pci), "%04x:%02x:%02x", (uint32_t)parts[0],
		 (uint8_t)parts[1], (uint8_t)parts[2]);
	return true;
}

static bool parse_throttle(struct gpu_parser *parser, const char *cell)
{
	uint64_t bits = strtoull(cell, NULL, 16);
	struct buffer names = { 0 };

	for (size_t bit = 0; bit < ARRAY_SIZE(throttle_reasons); bit++)
		if (bits >> bit & 1)
			buffer_printf(&names, ",%s", throttle_reasons[bit]);
	if (bits >> ARRAY_SIZE(throttle_reasons))
		buffer_add_text(&names, ",other");
	text_copy(parser->text, sizeof(parser->text), bits ? buffer_text(&names) + 1 : "none");
	buffer_free(&names);
	return text_starts_with(cell, "0x");
}

/* What a GPU cannot tell is a note in brackets, such as [N/A] or [GPU is lost]. */
static bool parse_number(const char *cell, uint32_t scale, uint64_t *value)
{
	double number = strtod(cell, NULL);

	if (!isdigit((unsigned char)*cell) || number > UINT32_MAX)
		return false;
	*value = (uint64_t)(number * scale + 0.5);
	return true;
}

bool gpu_parse_reading(struct gpu_parser *parser, const char *line, struct event *event)
{
	const char *cells[ARRAY_SIZE(columns)];
	uint64_t index, value;

	for (size_t i = 0; i < ARRAY_SIZE(cells); i++) {
		if (!line)
			return false;
		cells[i] = line + strspn(line, ", ");
		line = strchr(cells[i], ',');
	}
	if (line || !parse_number(cells[INDEX_COLUMN], 1, &index) || index >= MAX_GPUS)
		return false;
	snprintf(parser->device, sizeof(parser->device), "%d", (int)index);
	*event = event_of(schema_type(TYPE_GPU));
	event_set_text(event, FIELD_DEVICE, parser->device);
	if (parse_pci(parser, cells[PCI_COLUMN]))
		event_set_text(event, FIELD_PCI, parser->pci);
	if (event_has(event, FIELD_PCI) && map_count(&parser->indexes) < MAX_GPUS)
		*(int *)map_obtain_text(&parser->indexes, parser->pci, sizeof(int), NULL) =
			(int)index;
	if (parse_throttle(parser, cells[THROTTLE_COLUMN]))
		event_set_text(event, FIELD_THROTTLE, parser->text);
	for (size_t i = 0; i < ARRAY_SIZE(cells); i++)
		if (columns[i].field && parse_number(cells[i], columns[i].scale, &value))
			event_set_number(event, columns[i].field, (int64_t)value);
	return true;
}

/* NVRM: Xid (PCI:0000:3b:00): 79, pid=1234, name=python, GPU has fallen off the bus. */
bool gpu_parse_xid(struct gpu_parser *parser, const char *line, struct event *event)
{
	static const char start[] = "NVRM: Xid (";
	const char *address = strstr(line, start),
		   *number = address ? strstr(address, "): ") : NULL;
	const int *index;
	uint64_t pid;
	char *rest;

	if (!number || !isdigit((unsigned char)number[3]))
		return false;
	address += strlen(start);
	if (!parse_pci(parser, address + (text_starts_with(address, "PCI:") ? 4 : 0)))
		return false;
	index = map_find_text(&parser->indexes, parser->pci);
	if (index)
		snprintf(parser->device, sizeof(parser->device), "%d", *index);
	*event = event_of(schema_type(TYPE_XID));
	event_set_text(event, FIELD_DEVICE, index ? parser->device : parser->pci);
	event_set_text(event, FIELD_PCI, parser->pci);
	event_set_number(event, FIELD_XID, (int64_t)strtoul(number + 3, &rest, 10));
	rest += strspn(rest, ", ");
	if (text_starts_with(rest, "pid=") && parse_number(rest + 4, 1, &pid))
		event_set_number(event, FIELD_PID, (int64_t)pid);
	event_set_text(event, FIELD_MESSAGE, parser->text);
	text_copy(parser->text, sizeof(parser->text), rest);
	parser->text[strcspn(parser->text, "\n")] = '\0';
	return true;
}

void gpu_parser_free(struct gpu_parser *parser)
{
	map_clear(&parser->indexes);
}
