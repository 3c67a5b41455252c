#include "analysis/diff/diff.h"

#include <math.h>

/*
 * Two runs differ by more than their steps do: other memory, other neighbours, other clocks. So a
 * change must pass the statistical test, be a share of its own size, and matter to the step.
 */
#define LEAST_CHANGE 0.10
#define LEAST_STEP_CHANGE 0.05
#define LEAST_CHANGE_UNMEASURED 0.50 /* when there are too few steps to measure noise */
#define LEAST_COUNT_CHANGE 0.05
#define LEAST_SHARE_OF_STEP 0.02
#define BATCHES_TO_MEASURE 3

/* A mean for each step, and the variance of that mean. */
struct estimate {
	double mean, variance, freedom;
};

const char *measure_kind_name(enum measure_kind kind)
{
	static const char *const names[] = { "step",	"range",  "wait",   "call",
					     "syscall", "kernel", "kernel", "gpu" };

	return names[kind];
}

static struct estimate estimate_of(const struct run_summary *run, const double *sums)
{
	double batches = (double)run->batches, total = 0, weight = 0, squares = 0, mean;

	for (size_t i = 0; i < run->batches; i++) {
		total += sums[i];
		weight += run->weight[i];
	}
	mean = total / weight;
	for (size_t i = 0; i < run->batches; i++)
		squares += pow(sums[i] / run->weight[i] - mean, 2);
	return (struct estimate){ mean, batches > 1 ? squares / (batches - 1) / batches : 0,
				  MAX(batches - 1, 1) };
}

/* Student's t for 99% on both sides, to within 3% from two degrees of freedom on. */
static double critical_value(double freedom)
{
	return 2.576 + 4.92 / freedom + 8.8 / pow(freedom, 2) + 21 / pow(freedom, 3);
}

/* Welch's test, which lets the two runs be unequally noisy and long. */
static double chance_difference(struct estimate a, struct estimate b)
{
	double variance = a.variance + b.variance;

	if (variance == 0)
		return 0;
	return sqrt(variance) * critical_value(pow(variance, 2) / (pow(a.variance, 2) / a.freedom +
								   pow(b.variance, 2) / b.freedom));
}

struct comparer {
	const struct run_summary *a, *b;
	bool measured; /* both have enough steps to show their noise */
	double threshold, step_time;
};

static double least_change(const struct comparer *comparer, enum measure_kind kind)
{
	if (!isnan(comparer->threshold))
		return comparer->threshold;
	if (!comparer->measured)
		return LEAST_CHANGE_UNMEASURED;
	return kind == MEASURE_STEP ? LEAST_STEP_CHANGE : LEAST_CHANGE;
}

static struct comparison judge(double a, double b, double noise)
{
	return (struct comparison){ a, b, noise, fabs(b - a) > noise };
}

static struct comparison compare_counts(const struct comparer *comparer, const struct measure *a,
					const struct measure *b)
{
	struct estimate first = estimate_of(comparer->a, a->count);
	struct estimate second = estimate_of(comparer->b, b->count);
	double noise = comparer->measured ? chance_difference(first, second) : 0;
	double least = isnan(comparer->threshold) ? LEAST_COUNT_CHANGE : comparer->threshold;

	/* Where every step makes the same calls, one more is a change, however many there are. */
	if (noise > 0 || !comparer->measured)
		noise = fmax(noise, least * fmin(first.mean, second.mean));
	return judge(first.mean, second.mean, noise);
}

static struct comparison compare_times(const struct comparer *comparer, enum measure_kind kind,
				       const struct measure *a, const struct measure *b)
{
	struct estimate first = estimate_of(comparer->a, a->time);
	struct estimate second = estimate_of(comparer->b, b->time);
	double noise = comparer->measured ? chance_difference(first, second) : 0;
	double share = fmin(LEAST_SHARE_OF_STEP, least_change(comparer, kind));

	noise = fmax(noise, least_change(comparer, kind) * fmin(first.mean, second.mean));
	return judge(first.mean, second.mean, fmax(noise, share * comparer->step_time));
}

static void add_change(struct diff *diff, const struct comparer *comparer, const struct measure *a,
		       const struct measure *b)
{
	static const struct comparison not_compared = { NAN, NAN, NAN };
	static const struct measure nothing;
	const struct measure *either = a ? a : b;
	struct change change = { either->kind, either->group.name, not_compared, not_compared };

	a = a ? a : &nothing;
	b = b ? b : &nothing;
	if (either->counted)
		change.count = compare_counts(comparer, a, b);
	if (change.kind != MEASURE_KERNEL)
		change.time = compare_times(comparer, change.kind, a, b);
	*vec_add(&diff->changes) = change;
}

static double size_of(const struct comparison *comparison)
{
	return isnan(comparison->a) ? 0 : fabs(comparison->b - comparison->a);
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	if ((a->kind == MEASURE_STEP) != (b->kind == MEASURE_STEP))
		return a->kind == MEASURE_STEP ? -1 : 1;
	if (change_is_real(a) != change_is_real(b))
		return change_is_real(a) ? -1 : 1;
	if (size_of(&a->time) != size_of(&b->time))
		return COMPARE(size_of(&b->time), size_of(&a->time));
	if (size_of(&a->count) != size_of(&b->count))
		return COMPARE(size_of(&b->count), size_of(&a->count));
	return a->kind != b->kind ? COMPARE(a->kind, b->kind) : strcmp(a->name, b->name);
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static char *list_values(const struct run_summary *run, const char *fact)
{
	const struct map *values = map_find_text(&run->facts, fact);
	VEC(const char *) sorted = { 0 };
	struct buffer list = { 0 };

	for (const void *value = values ? map_first(values) : NULL; value; value = map_next(value))
		*vec_add(&sorted) = value;
	vec_sort(&sorted, compare_texts);
	vec_for_each(text, &sorted)
		buffer_printf(&list, "%s%s", list.size ? ", " : "", *text);
	vec_free(&sorted);
	return buffer_text(&list);
}

static void compare_fact(struct diff *diff, const struct comparer *comparer, const char *name)
{
	struct fact_change fact = { name, list_values(comparer->a, name),
				    list_values(comparer->b, name) };

	if (strcmp(fact.a, fact.b) != 0) {
		*vec_add(&diff->facts) = fact;
	} else {
		free(fact.a);
		free(fact.b);
	}
}

static double step_time(const struct run_summary *run)
{
	const struct measure *step = map_first(&run->measures[MEASURE_STEP].map);

	return estimate_of(run, step->time).mean;
}

static bool is_compared(const struct diff *diff, enum measure_kind kind)
{
	if (kind == MEASURE_GPU_KERNEL || kind == MEASURE_GPU)
		return diff->compares_gpus;
	return kind != MEASURE_KERNEL || !diff->compares_gpus;
}

void diff_compare(struct diff *diff, const struct run_summary *a, const struct run_summary *b,
		  double threshold)
{
	const struct measure *measure;
	struct comparer comparer = { a, b, MIN(a->batches, b->batches) >= BATCHES_TO_MEASURE,
				     threshold, fmin(step_time(a), step_time(b)) };
	const struct map *values;

	diff->noise_measured = comparer.measured;
	diff->compares_gpus = a->has_gpu_work && b->has_gpu_work;
	for (size_t kind = 0; kind < MEASURE_KIND_COUNT; kind++) {
		const struct map *in_a = &a->measures[kind].map, *in_b = &b->measures[kind].map;

		if (!is_compared(diff, kind))
			continue;
		map_for_each(measure, in_a)
			add_change(diff, &comparer, measure,
				   map_find_text(in_b, measure->group.name));
		map_for_each(measure, in_b) {
			if (!map_find_text(in_a, measure->group.name))
				add_change(diff, &comparer, NULL, measure);
		}
	}
	vec_sort(&diff->changes, compare_changes);
	map_for_each(values, &a->facts)
		compare_fact(diff, &comparer, map_key(values));
	map_for_each(values, &b->facts) {
		if (!map_find_text(&a->facts, map_key(values)))
			compare_fact(diff, &comparer, map_key(values));
	}
}

void diff_free(struct diff *diff)
{
	vec_for_each(fact, &diff->facts) {
		free(fact->a);
		free(fact->b);
	}
	vec_free(&diff->facts);
	vec_free(&diff->changes);
}
