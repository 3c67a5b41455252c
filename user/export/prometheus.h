/*
 * Series of numbers, and Prometheus's text format for them.
 *
 * A set owns series that share some labels and that end together. A series stays put until its set
 * is freed, unless its metric is transient. All zeros is an empty set with no labels.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"

#define PROM_SET_LIMIT 1024  /* series; further ones count nothing */
#define PROM_VALUE_LIMIT 128 /* bytes of a label's value */
#define PROM_MAX_BOUNDS 14

enum prom_type {
	PROM_COUNTER,
	PROM_GAUGE,
	PROM_TRANSIENT, /* a gauge that prom_sweep() removes */
	PROM_HISTOGRAM,
};

struct prom_metric {
	const char *name; /* without "sidelight_" */
	enum prom_type type;
	const char *help;
	const double *bounds; /* of a histogram: rising, and ending with 0 */
};

struct prom_series {
	const struct prom_metric *metric;
	double value; /* a histogram's sum */
	uint64_t buckets[];
};

struct prom_set {
	struct buffer labels;
	struct map series;
	struct prom_series *overflow;
};

/* Names and values in turn. A label with a NULL or empty value is left out. */
#define PROM_LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Appends labels in their printed form. `labels` may be NULL. */
void prom_add_labels(struct buffer *out, const char *const *labels);

struct prom_series *prom_obtain(struct prom_set *set, const struct prom_metric *metric,
				const char *const *labels) __attribute__((returns_nonnull));
void prom_observe(struct prom_series *histogram, double value);

/* Over all of a metric's series: their values, or a histogram's observations. */
double prom_total(const struct prom_set *set, const struct prom_metric *metric);

void prom_sweep(struct prom_set *set);
void prom_set_free(struct prom_set *set);

/* Appends the series of all sets, metric by metric. */
void prom_print(struct prom_set *const *sets, size_t count, struct buffer *out);
