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
	uint32_t scale; /* 0 for a text */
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
	{ "ecc.errors.uncorrected.volatile.total", FIELD_ECC_UNCORRECTED, 1 },
	{ "remapped_rows.pending", FIELD_REMAP_PENDING,   1 },
	{ "remapped_rows.failure", FIELD_REMAP_FAILED,    1 },
	{ "gpu_recovery_action",   FIELD_RECOVERY_ACTION },
};

/* By bit. */
static const char *const throttle_reasons[] = {
	"gpu_idle", "applications_clocks_setting", "sw_power_cap", "hw_slowdown", "sync_boost",
	"sw_thermal_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown", "display_clock_setting",
};
/* clang-format on */

static bool is_asked(const struct gpu_parser *parser, size_t column)
{
	return !(parser->refused >> column & 1);
}

char *gpu_query_option(const struct gpu_parser *parser)
{
	struct buffer option = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
		if (is_asked(parser, i))
			buffer_printf(&option, "%s%s", i ? "," : "--query-gpu=", columns[i].query);
	}
	return buffer_text(&option);
}

/* Field "gpu_recovery_action" is not a valid field to query. */
bool gpu_parse_refusal(struct gpu_parser *parser, const char *line)
{
	char refusal[GPU_LINE_SIZE];

	for (size_t i = INDEX_COLUMN + 1; i < ARRAY_SIZE(columns); i++) {
		snprintf(refusal, sizeof(refusal), "\"%s\" is not a valid field", columns[i].query);
		if (is_asked(parser, i) && strstr(line, refusal)) {
			parser->refused |= 1U << i;
			return true;
		}
	}
	return false;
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

/* A flag is Yes or No, and in some releases 1 or 0. */
static void parse_cell(struct gpu_parser *parser, size_t column, const char *cell,
		       struct event *event)
{
	enum field_id field = columns[column].field;
	uint64_t value;

	if (!columns[column].scale) {
		text_copy(parser->action, MIN(strcspn(cell, ",\r") + 1, sizeof(parser->action)),
			  cell);
		if (isalpha((unsigned char)*cell) && strcmp(parser->action, "N/A") != 0)
			event_set_text(event, field, parser->action);
	} else if (parse_number(cell, columns[column].scale, &value)) {
		event_set_number(event, field, (int64_t)value);
	} else if (text_starts_with(cell, "Yes") ||
		   (text_starts_with(cell, "No") && !isalpha((unsigned char)cell[2]))) {
		event_set_number(event, field, *cell == 'Y');
	}
}

bool gpu_parse_reading(struct gpu_parser *parser, const char *line, struct event *event)
{
	const char *cells[ARRAY_SIZE(columns)];
	uint64_t index;

	for (size_t i = 0; i < ARRAY_SIZE(cells); i++) {
		cells[i] = "";
		if (!is_asked(parser, i))
			continue;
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
		if (columns[i].field)
			parse_cell(parser, i, cells[i], event);
	return true;
}

static void set_message(struct gpu_parser *parser, const char *text, struct event *event)
{
	text_copy(parser->text, MIN(strcspn(text, "\n") + 1, sizeof(parser->text)), text);
	event_set_text(event, FIELD_MESSAGE, parser->text);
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
	set_message(parser, rest, event);
	return true;
}

/* nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up */
bool gpu_parse_sxid(struct gpu_parser *parser, const char *line, struct event *event)
{
	static const char start[] = ": SXid (PCI:";
	const char *address = strstr(line, start), *name = strstr(line, "nvswitch"),
		   *number = address ? strstr(address, "): ") : NULL;
	int64_t sxid;
	char *rest;

	if (!number || !name || name > address || !isdigit((unsigned char)number[3]) ||
	    !parse_pci(parser, address + strlen(start)))
		return false;
	sxid = (int64_t)strtoul(number + 3, &rest, 10);
	rest += strspn(rest, ", ");
	/* Such lines only add registers to the error before them. */
	if (text_starts_with(rest, "Severity ") || text_starts_with(rest, "Data {"))
		return false;
	text_copy(parser->device, MIN((size_t)(address - name) + 1, sizeof(parser->device)), name);
	*event = event_of(schema_type(TYPE_SXID));
	event_set_text(event, FIELD_DEVICE, parser->device);
	event_set_text(event, FIELD_PCI, parser->pci);
	event_set_number(event, FIELD_SXID, sxid);
	if (text_starts_with(rest, "Fatal") || text_starts_with(rest, "Non-fatal"))
		event_set_number(event, FIELD_FATAL, *rest == 'F');
	set_message(parser, rest, event);
	return true;
}

void gpu_parser_free(struct gpu_parser *parser)
{
	map_clear(&parser->indexes);
}
