/*
 * Where the time of one step went. A step owns its times. Once no event can change them, they may
 * be packed into a fifth of the room, without loss.
 */
#pragma once

#include "base/memory.h"
#include "job/code_lines.h"

#define MOST_PACKED_SHARES 192

enum phase {
	PHASE_DATA,
	PHASE_FORWARD,
	PHASE_BACKWARD,
	PHASE_OPTIMIZER,
	PHASES,
};

typedef VEC(struct share) share_list;

struct step_times {
	int64_t parts[TIME_PARTS]; /* of the turn */
	int64_t *inside;	   /* the same from `start` on; NULL if the turn starts there too */
	share_list shares;	   /* of the turn, by its samples */
	float phases[PHASES];	   /* in ns */
};

/* Room for packed times while they are read. It needs no initial value. */
struct unpacked_times {
	struct step_times times;
	int64_t inside[TIME_PARTS];
	struct share shares[MOST_PACKED_SHARES];
};

void step_times_free(struct step_times *times); /* which may be NULL */

/* Appends times that have at most MOST_PACKED_SHARES shares. */
void step_times_pack(const struct step_times *times, struct buffer *out);
const struct step_times *step_times_unpack(const uint8_t *packed, struct unpacked_times *room);
int64_t packed_part(const uint8_t *packed, enum time_part part);
