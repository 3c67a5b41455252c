#include "export/prometheus.h"

#include "base/memory.h"
#include "base/text.h"

#define PREFIX "sidelight_"
#define BUCKETS_SIZE ((PROM_MAX_BOUNDS + 1) * sizeof(uint64_t))

/* Prometheus refuses a whole scrape for one byte that is not UTF-8. */
static void add_value(struct buffer *out, const char *value)
{
	for (const char *at = value; *at && at - value < PROM_VALUE_LIMIT;) {
		size_t length = utf8_length(at);

		if (!length || (unsigned char)*at < ' ') {
			buffer_printf(out, "\\\\x%02x", (unsigned char)*at++);
			continue;
		}
		if (*at == '"' || *at == '\\')
			buffer_add_text(out, "\\");
		buffer_add(out, at, length);
		at += length;
	}
}

void prom_add_labels(struct buffer *out, const char *const *labels)
{
	for (; labels && *labels; labels += 2) {
		if (!labels[1] || !*labels[1])
			continue;
		buffer_printf(out, "%s=\"", labels[0]);
		add_value(out, labels[1]);
		buffer_add_text(out, "\",");
	}
}

/* A series's key is its metric's name, a NUL and its own labels. */
struct prom_series *prom_obtain(struct prom_set *set, const struct prom_metric *metric,
				const char *const *labels)
{
	struct buffer key = { 0 };
	struct prom_series *series;

	buffer_add(&key, metric->name, strlen(metric->name) + 1);
	prom_add_labels(&key, labels);
	series = map_find(&set->series, key.data, key.size);
	if (!series && map_count(&set->series) < PROM_SET_LIMIT)
		series = map_obtain(&set->series, key.data, key.size,
				    sizeof(*series) + (metric->bounds ? BUCKETS_SIZE : 0), NULL);
	if (!series && !set->overflow)
		set->overflow = xcalloc(1, sizeof(*series) + BUCKETS_SIZE);
	if (!series)
		series = set->overflow;
	series->metric = metric;
	buffer_free(&key);
	return series;
}

void prom_observe(struct prom_series *histogram, double value)
{
	const double *bounds = histogram->metric->bounds;
	size_t at = 0;

	while (bounds && bounds[at] && value > bounds[at])
		at++;
	histogram->buckets[at]++;
	histogram->value += value;
}

double prom_total(const struct prom_set *set, const struct prom_metric *metric)
{
	const struct prom_series *series;
	double total = 0;

	map_for_each(series, &set->series) {
		if (series->metric == metric && !metric->bounds)
			total += series->value;
		for (size_t i = 0;
		     series->metric == metric && metric->bounds && i <= PROM_MAX_BOUNDS; i++)
			total += (double)series->buckets[i];
	}
	return total;
}

void prom_sweep(struct prom_set *set)
{
	struct prom_series *series;

	map_for_each(series, &set->series) {
		if (series->metric->type == PROM_TRANSIENT)
			map_remove(&set->series, series);
	}
}

void prom_set_free(struct prom_set *set)
{
	buffer_free(&set->labels);
	map_clear(&set->series);
	free(set->overflow);
	set->overflow = NULL;
}

struct entry {
	const struct prom_series *series;
	const struct prom_set *set;
	size_t order;
};

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	int by_name = strcmp(a->series->metric->name, b->series->metric->name);

	return by_name ? by_name : COMPARE(a->order, b->order);
}

static void print_sample(const struct entry *entry, const char *suffix, const char *bound,
			 double value, struct buffer *out)
{
	const char *name = map_key(entry->series);

	buffer_printf(out, PREFIX "%s%s{", name, suffix);
	if (entry->set->labels.size)
		buffer_add(out, entry->set->labels.data, entry->set->labels.size);
	buffer_add_text(out, name + strlen(name) + 1);
	prom_add_labels(out, PROM_LABELS("le", bound));
	/* What is last is a comma, or a brace that nothing follows. */
	if (out->data[--out->size] == ',')
		buffer_add_text(out, "}");
	buffer_printf(out, " %.15g\n", value);
}

static void print_histogram(const struct entry *entry, struct buffer *out)
{
	const struct prom_series *series = entry->series;
	const double *bounds = series->metric->bounds;
	uint64_t count = 0;
	size_t at;

	for (at = 0; bounds[at]; at++) {
		char *bound = xasprintf("%g", bounds[at]);

		count += series->buckets[at];
		print_sample(entry, "_bucket", bound, (double)count, out);
		free(bound);
	}
	count += series->buckets[at];
	print_sample(entry, "_bucket", "+Inf", (double)count, out);
	print_sample(entry, "_sum", NULL, series->value, out);
	print_sample(entry, "_count", NULL, (double)count, out);
}

void prom_print(struct prom_set *const *sets, size_t count, struct buffer *out)
{
	static const char *const types[] = { "counter", "gauge", "gauge", "histogram" };
	const struct prom_metric *metric = NULL;
	const struct prom_series *series;
	VEC(struct entry) entries = { 0 };
	size_t order = 0;

	for (size_t i = 0; i < count; i++) {
		map_for_each(series, &sets[i]->series)
			*vec_add(&entries) = (struct entry){ series, sets[i], order++ };
	}
	vec_sort(&entries, compare_entries);
	vec_for_each(entry, &entries) {
		if (!metric || entry->series->metric != metric) {
			metric = entry->series->metric;
			buffer_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n",
				      metric->name, metric->help, metric->name,
				      types[metric->type]);
		}
		if (metric->bounds)
			print_histogram(entry, out);
		else
			print_sample(entry, "", NULL, entry->series->value, out);
	}
	vec_free(&entries);
}
