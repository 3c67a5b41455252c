#include "analysis/timing.h"

#include <math.h>

#include "base/memory.h"

/* Octave 0 counts the values below BUCKETS one by one; each later one spans a doubling. */
#define BUCKET_BITS 6
#define BUCKETS (1 << BUCKET_BITS)
#define OCTAVES (64 - BUCKET_BITS)
#define LONGEST_VARINT 9

static int octave_of(uint64_t value)
{
	return value < BUCKETS ? 0 : 64 - BUCKET_BITS - __builtin_clzll(value);
}

static size_t bucket_of(uint64_t value, int octave)
{
	return (octave ? value >> (octave - 1) : value) % BUCKETS;
}

/* Those that keep a value return the bytes that this added. */
static size_t count_value(struct timing *timing, uint64_t value)
{
	int octave = octave_of(value);
	size_t added = timing->octaves[octave] ? 0 : BUCKETS * sizeof(uint64_t);

	if (added)
		timing->octaves[octave] = xcalloc(1, added);
	timing->octaves[octave][bucket_of(value, octave)]++;
	return added;
}

static size_t pack_value(struct timing *timing, uint64_t value)
{
	uint32_t added = 0;

	if (timing->capacity - timing->size < LONGEST_VARINT) {
		added = timing->capacity / 2 + 2 * LONGEST_VARINT;
		timing->capacity += added;
		timing->values = xrealloc(timing->values, timing->capacity, 1);
	}
	for (; value > 0x7f; value >>= 7)
		timing->values[timing->size++] = (uint8_t)(value | 0x80);
	timing->values[timing->size++] = (uint8_t)value;
	return added;
}

static void unpack_values(const struct timing *timing, uint64_t values[TIMING_EXACT])
{
	uint64_t value = 0;
	int shift = 0;

	for (const uint8_t *at = timing->values; at < timing->values + timing->size; at++) {
		value |= (uint64_t)(*at & 0x7f) << shift;
		shift += 7;
		if (*at & 0x80)
			continue;
		*values++ = value;
		value = shift = 0;
	}
}

/* Out of line, because nearly every value finds its bucket ready. */
__attribute__((noinline)) static size_t keep_value(struct timing *timing, uint64_t value)
{
	uint64_t values[TIMING_EXACT];
	size_t added = OCTAVES * sizeof(*timing->octaves);

	if (timing->count <= TIMING_EXACT)
		return pack_value(timing, value);
	if (timing->octaves)
		return count_value(timing, value);
	unpack_values(timing, values);
	free(timing->values);
	timing->values = NULL;
	timing->octaves = xcalloc(1, added);
	added += count_value(timing, value);
	for (size_t i = 0; i < TIMING_EXACT; i++)
		added += count_value(timing, values[i]);
	return added - MIN(added, timing->capacity);
}

size_t timing_add(struct timing *timing, int64_t duration)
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
	if (!timing->octaves || !timing->octaves[octave])
		return keep_value(timing, (uint64_t)duration);
	timing->octaves[octave][bucket_of((uint64_t)duration, octave)]++;
	return 0;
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
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

double timing_median(const struct timing *timing)
{
	uint64_t low = (timing->count - 1) / 2, high = timing->count / 2;
	uint64_t values[TIMING_EXACT];

	if (!timing->count)
		return NAN;
	if (timing->octaves)
		return (estimate(timing, low) + estimate(timing, high)) / 2;
	unpack_values(timing, values);
	qsort(values, timing->count, sizeof(*values), compare_values);
	return ((double)values[low] + (double)values[high]) / 2;
}

void timing_free(struct timing *timing)
{
	for (int octave = 0; timing->octaves && octave < OCTAVES; octave++)
		free(timing->octaves[octave]);
	free(timing->octaves);
	free(timing->values);
	*timing = (struct timing){ 0 };
}
