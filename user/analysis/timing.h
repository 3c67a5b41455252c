/*
 * The statistics of a stream of durations, in bounded memory. All are exact but the median, which
 * is within 1% once there are more than TIMING_EXACT values. All zeros is an empty one.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define TIMING_EXACT 512

struct timing {
	uint64_t count;
	int64_t total, min, max; /* the total saturates */

	int64_t first; /* squares are taken about it, to keep their precision */
	double squares;
	uint8_t *values;	 /* while there are few: varints, as most need two or three bytes */
	uint32_t size, capacity; /* of those */
	uint64_t **octaves;	 /* after that, a histogram */
};

/* Returns how many more bytes of memory it now holds. */
size_t timing_add(struct timing *timing, int64_t duration);

/* Each is NaN for an empty one. */
double timing_mean(const struct timing *timing);
double timing_median(const struct timing *timing);
double timing_deviation(const struct timing *timing); /* of a sample, as nsys has it */

void timing_free(struct timing *timing);

/* Amounts come from files, so they can be anything. */
static inline int64_t add_saturating(int64_t sum, int64_t amount)
{
	return __builtin_add_overflow(sum, amount, &sum) ? (amount < 0 ? INT64_MIN : INT64_MAX)
							 : sum;
}
