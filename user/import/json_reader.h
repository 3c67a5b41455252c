/*
 * Streams a JSON file through yajl, within limits, and gives each value with the keys that lead to
 * it. Keys are numbers: the place of each in the caller's list, plus one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <zlib.h>

#include "base/error.h"

#define JSON_DEEPEST 64
#define JSON_OTHER_KEY 0
#define JSON_IN_ARRAY UINT8_MAX

struct json_place {
	unsigned depth;			/* 1 for a member of the outermost object */
	uint8_t keys[JSON_DEEPEST];	/* [i] is that of depth i + 1 */
	uint32_t indexes[JSON_DEEPEST]; /* in an array */
};

/* A string, or a number as it was written. It has no NUL at its end. */
struct json_value {
	const char *text;
	size_t length;
};

struct json_visitor {
	const char *const *keys; /* up to a NULL; fewer than 255 */
	void *context;
	/* Each returns false to stop. `place` is that of the value, or of the object. */
	bool (*value)(void *context, const struct json_place *place, struct json_value value);
	bool (*object_ended)(void *context, const struct json_place *place);
	/*
	 * The text is not valid JSON at `place`. If this returns true, reading goes on at the next
	 * object whose first key is `first_key`, in quotes, as if the file began with `opening`.
	 */
	bool (*is_broken)(void *context, const struct json_place *place, const char *why);
	const char *opening, *first_key;
};

enum json_outcome {
	JSON_WHOLE,
	JSON_STOPPED,
	JSON_CUT,
	JSON_MALFORMED,
	JSON_UNREADABLE,
	JSON_TOO_BIG,
};

/* Unless it is whole or was stopped, `why` is a clause: what is wrong, or which limit it passes. */
enum json_outcome json_read(gzFile file, uint64_t most_bytes, const struct json_visitor *visitor,
			    struct error *why);

bool json_is(struct json_value value, const char *text);
/* The number times 10^decimals, without what is left after the point; false if it is none. */
bool json_fixed(struct json_value value, int decimals, int64_t *number);
