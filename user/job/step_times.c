/*
 * Packed times are varints. Most parts are 0, a part inside the step is mostly what it is in the
 * turn, and a share is mostly as long as the one before. So only the differences are written.
 */
#include "job/step_times.h"

#include "trace/format.h"

#define SITE_SPACING _Alignof(struct site)

_Static_assert(TIME_PARTS <= 32, "a mask has a bit for each part");

static const int64_t no_parts[TIME_PARTS];

void step_times_free(struct step_times *times)
{
	if (!times)
		return;
	free(times->inside);
	vec_free(&times->shares);
	free(times);
}

static void put_change(struct buffer *out, uint64_t value, uint64_t before)
{
	put_varint(out, zigzag(value - before));
}

static void put_parts(struct buffer *out, const int64_t *parts, const int64_t *base)
{
	uint32_t differing = 0;

	for (enum time_part part = 0; part < TIME_PARTS; part++)
		differing |= (uint32_t)(parts[part] != base[part]) << part;
	put_varint(out, differing);
	for (; differing; differing &= differing - 1) {
		int part = __builtin_ctz(differing);

		put_change(out, (uint64_t)parts[part], (uint64_t)base[part]);
	}
}

void step_times_pack(const struct step_times *times, struct buffer *out)
{
	struct share before = { 0 };

	put_parts(out, times->parts, no_parts);
	put_varint(out, 2 * times->shares.count + (times->inside != NULL));
	if (times->inside)
		put_parts(out, times->inside, times->parts);
	buffer_add(out, times->phases, sizeof(times->phases));
	vec_for_each(share, &times->shares) {
		put_change(out, (uintptr_t)share->site / SITE_SPACING,
			   (uintptr_t)before.site / SITE_SPACING);
		put_change(out, (uint64_t)share->time, (uint64_t)before.time);
		before = *share;
	}
}

/* These bytes are the model's own, so they need no bounds. */
static uint64_t take(const uint8_t **at)
{
	uint64_t value = 0;

	for (unsigned shift = 0;; shift += 7) {
		uint8_t byte = *(*at)++;

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
}

static void take_parts(const uint8_t **at, int64_t *parts, const int64_t *base)
{
	memcpy(parts, base, sizeof(no_parts));
	for (uint32_t differing = (uint32_t)take(at); differing; differing &= differing - 1) {
		int part = __builtin_ctz(differing);

		parts[part] = (int64_t)((uint64_t)base[part] + unzigzag(take(at)));
	}
}

const struct step_times *step_times_unpack(const uint8_t *packed, struct unpacked_times *room)
{
	struct step_times *times = &room->times;
	uint64_t shape, site = 0, time = 0;

	take_parts(&packed, times->parts, no_parts);
	shape = take(&packed);
	times->inside = shape % 2 ? room->inside : NULL;
	times->shares = (share_list){ room->shares, shape / 2 };
	if (times->inside)
		take_parts(&packed, times->inside, times->parts);
	memcpy(times->phases, packed, sizeof(times->phases));
	packed += sizeof(times->phases);
	vec_for_each(share, &times->shares) {
		site += unzigzag(take(&packed));
		time += unzigzag(take(&packed));
		*share = (struct share){ (struct site *)(uintptr_t)(site * SITE_SPACING),
					 (int64_t)time };
	}
	return times;
}

int64_t packed_part(const uint8_t *packed, enum time_part part)
{
	uint32_t present = (uint32_t)take(&packed);

	if (!(present >> part & 1))
		return 0;
	for (present &= (1U << part) - 1; present; present &= present - 1)
		take(&packed);
	return (int64_t)unzigzag(take(&packed));
}
