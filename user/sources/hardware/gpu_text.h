/* Makes events of what NVIDIA's tools and driver print. An event borrows from the parser. */
#pragma once

#include "base/map.h"
#include "trace/event.h"

#define GPU_LINE_SIZE 1024

/* Starts zeroed. */
struct gpu_parser {
	struct map indexes; /* by PCI address */
	char device[24], pci[24], text[GPU_LINE_SIZE];
};

/* The --query-gpu option whose lines gpu_parse_reading() takes, for free(). */
char *gpu_query_option(void);

/* Each returns false if the line is something else. The caller sets the time. */
bool gpu_parse_reading(struct gpu_parser *parser, const char *line, struct event *event);
bool gpu_parse_xid(struct gpu_parser *parser, const char *line, struct event *event);

void gpu_parser_free(struct gpu_parser *parser);
