#include "analysis/timing.h"

#include <math.h>

#include "base/memory.h"

/* Octave 0 counts the values below BUCKETS one by one; each later one spans a doubling. */
#define BUCKET_BITS 6
#define BUCKETS (1 << BUCKET_BITS)
#define OCTAVES (64 - BUCKET_BITS)

static int octave_of(uint64_t value)
{
	return value < BUCKETS ? 0 : 64 - BUCKET_BITS - __builtin_clzll(value);
}

static size_t bucket_of(uint64_t value, int octave)
{
	return (octave ? value >> (octave - 1) : value) % BUCKETS;
}

static void count_value(struct timing *timing, uint64_t value)
{
	int octave = octave_of(value);

	if (!timing->octaves[octave])
		timing->octaves[octave] = xcalloc(BUCKETS, sizeof(uint64_t));
	timing->octaves[octave][bucket_of(value, octave)]++;
}

/* Out of line, because nearly every value finds its bucket ready. */
__attribute__((noinline)) static void keep_value(struct timing *timing, int64_t value)
{
	uint64_t count = timing->count - 1;

	if (count < TIMING_EXACT) {
		if ((count & (count - 1)) == 0)
			timing->values = xrealloc(timing->values, MAX(2 * count, 1), sizeof(value));
		timing->values[count] = value;
		return;
	}
	if (!timing->octaves) {
		timing->octaves = xcalloc(OCTAVES, sizeof(*timing->octaves));
		for (size_t i = 0; i < TIMING_EXACT; i++)
			count_value(timing, (uint64_t)timing->values[i]);
		free(timing->values);
		timing->values = NULL;
	}
	count_value(timing, (uint64_t)value);
}

void timing_add(struct timing *timing, int64_t duration)
{
	double offset;
	int octave;

	duration = MAX(duration, 0);
	if (!timing->count)
		timing->first = timing->min = duration;
	offset = (double)(duration - timing->first);
	timing->squares += offset * offset;
	timing->total = add_saturating(timing->total, duration);
	timing->min = MIN(timing->min, duration);
	timing->max = MAX(timing->max, duration);
	timing->count++;
	octave = octave_of((uint64_t)duration);
	if (timing->octaves && timing->octaves[octave])
		timing->octaves[octave][bucket_of((uint64_t)duration, octave)]++;
	else
		keep_value(timing, duration);
}

double timing_mean(const struct timing *timing)
{
	return timing->count ? (double)timing->total / (double)timing->count : NAN;
}

double timing_deviation(const struct timing *timing)
{
	double count = (double)timing->count, offset = timing_mean(timing) - (double)timing->first;

	if (timing->count < 2)
		return timing->count ? 0 : NAN;
	return sqrt(fmax(timing->squares - count * offset * offset, 0) / (count - 1));
}

/* The value at a position from 0 in sorted order, as the middle of its bucket. */
static double estimate(const struct timing *timing, uint64_t position)
{
	for (int octave = 0; octave < OCTAVES; octave++) {
		for (int bucket = 0; timing->octaves[octave] && bucket < BUCKETS; bucket++) {
			double middle =
				octave ? ldexp(BUCKETS + bucket + 0.5, octave - 1) - 0.5 : bucket;

			if (position < timing->octaves[octave][bucket])
				return fmin(fmax(middle, (double)timing->min), (double)timing->max);
			position -= timing->octaves[octave][bucket];
		}
	}
	return NAN;
}

static int compare_values(const void *a, const void *b)
{
	return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

double timing_median(struct timing *timing)
{
	uint64_t low = (timing->count - 1) / 2, high = timing->count / 2;

	if (!timing->count)
		return NAN;
	if (timing->octaves)
		return (estimate(timing, low) + estimate(timing, high)) / 2;
	qsort(timing->values, timing->count, sizeof(*timing->values), compare_values);
	return ((double)timing->values[low] + (double)timing->values[high]) / 2;
}

void timing_free(struct timing *timing)
{
	for (int octave = 0; timing->octaves && octave < OCTAVES; octave++)
		free(timing->octaves[octave]);
	free(timing->octaves);
	free(timing->values);
	*timing = (struct timing){ 0 };
}
