/* Makes events of what NVIDIA's tools and driver print. An event borrows from the parser. */
#pragma once

#include "base/map.h"
#include "trace/event.h"

#define GPU_LINE_SIZE 1024

/* Starts zeroed. */
struct gpu_parser {
	struct map indexes; /* by PCI address */
	uint32_t refused;   /* bit i: this driver does not have column i */
	char device[24], pci[24], action[32], text[GPU_LINE_SIZE];
};

/* The --query-gpu option whose lines gpu_parse_reading() takes, for free(). */
char *gpu_query_option(const struct gpu_parser *parser);

/* True if the line says that this driver lacks a field, which later queries then leave out. */
bool gpu_parse_refusal(struct gpu_parser *parser, const char *line);

/* Each returns false if the line is something else. The caller sets the time. */
bool gpu_parse_reading(struct gpu_parser *parser, const char *line, struct event *event);
bool gpu_parse_xid(struct gpu_parser *parser, const char *line, struct event *event);
bool gpu_parse_sxid(struct gpu_parser *parser, const char *line, struct event *event);

void gpu_parser_free(struct gpu_parser *parser);
