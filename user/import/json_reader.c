#include "import/json_reader.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <yajl/yajl_parse.h>

#include "base/memory.h"
#include "base/text.h"
#include "import/read_ahead.h"

#define LONGEST_VALUE (4 << 20) /* yajl holds one in memory, and reads it again for each piece */
#define LONGEST_SKIP (256 << 10)
#define KEY_SLOTS 512
#define LARGEST (INT64_C(1) << 62)

struct reader {
	const struct json_visitor *visitor;
	struct json_place place;
	struct key_slot {
		const char *text;
		size_t length;
		uint8_t number;
	} slots[KEY_SLOTS];
	bool has_moved, is_too_deep;
	yajl_handle parser; /* NULL from a broken place to the next object */
	uint64_t broken_at;
	size_t matched; /* of that object's brace and first key */
};

/* Keys are most of a file, so this looks at only three bytes of each. */
static struct key_slot *slot_of(struct reader *reader, const char *text, size_t length)
{
	size_t at = length ? length * 131 + (uint8_t)text[0] * 31U +
				     (uint8_t)text[length / 2] * 7U + (uint8_t)text[length - 1]
			   : 0;

	for (;; at++) {
		struct key_slot *slot = &reader->slots[at % KEY_SLOTS];

		if (!slot->text ||
		    (slot->length == length && memcmp(slot->text, text, length) == 0))
			return slot;
	}
}

static int on_key(void *context, const unsigned char *text, size_t length)
{
	struct reader *reader = context;

	reader->place.keys[reader->place.depth - 1] =
		slot_of(reader, (const char *)text, length)->number;
	return true;
}

static int on_null(void *context)
{
	struct reader *reader = context;

	if (reader->place.depth)
		reader->place.indexes[reader->place.depth - 1]++;
	return reader->has_moved = true;
}

static int on_boolean(void *context, int value)
{
	return on_null(context);
}

static int on_number(void *context, const char *text, size_t length)
{
	struct reader *reader = context;
	const struct json_place *place = &reader->place;

	if (place->depth && place->keys[place->depth - 1] != JSON_OTHER_KEY &&
	    !reader->visitor->value(reader->visitor->context, place,
				    (struct json_value){ text, length }))
		return false;
	return on_null(context);
}

static int on_string(void *context, const unsigned char *text, size_t length)
{
	return on_number(context, (const char *)text, length);
}

static int enter(struct reader *reader, uint8_t key)
{
	struct json_place *place = &reader->place;

	reader->is_too_deep = place->depth == JSON_DEEPEST;
	if (reader->is_too_deep)
		return false;
	place->keys[place->depth] = key;
	place->indexes[place->depth++] = 0;
	return true;
}

static int on_object(void *context)
{
	return enter(context, JSON_OTHER_KEY);
}

static int on_array(void *context)
{
	return enter(context, JSON_IN_ARRAY);
}

static int on_array_end(void *context)
{
	((struct reader *)context)->place.depth--;
	return on_null(context);
}

static int on_object_end(void *context)
{
	struct reader *reader = context;

	reader->place.depth--;
	return reader->visitor->object_ended(reader->visitor->context, &reader->place) &&
	       on_null(context);
}

static void start_parser(struct reader *reader)
{
	static const yajl_callbacks callbacks = {
		.yajl_null = on_null,
		.yajl_boolean = on_boolean,
		.yajl_number = on_number,
		.yajl_string = on_string,
		.yajl_start_map = on_object,
		.yajl_map_key = on_key,
		.yajl_end_map = on_object_end,
		.yajl_start_array = on_array,
		.yajl_end_array = on_array_end,
	};

	reader->place.depth = 0;
	if (!(reader->parser = yajl_alloc(&callbacks, NULL, reader)))
		out_of_memory();
	/* A trace's texts may hold any byte. */
	yajl_config(reader->parser, yajl_dont_validate_strings, 1);
}

/* Returns how many of the bytes it passed over. */
static size_t resume(struct reader *reader, const uint8_t *bytes, size_t size)
{
	const char *key = reader->visitor->first_key;
	const char *const start[] = { reader->visitor->opening, "{", key };
	size_t whole = 1 + strlen(key), at = 0;

	for (; at < size && reader->matched < whole; at++) {
		if (reader->matched && bytes[at] == (uint8_t)key[reader->matched - 1])
			reader->matched++;
		else if (reader->matched != 1 || !isspace(bytes[at]))
			reader->matched = bytes[at] == '{';
	}
	if (reader->matched < whole)
		return at;
	reader->matched = 0;
	start_parser(reader);
	for (size_t i = 0; i < ARRAY_SIZE(start); i++)
		yajl_parse(reader->parser, (const uint8_t *)start[i], strlen(start[i]));
	return at;
}

static enum json_outcome explain(const struct reader *reader, yajl_status status, struct error *why)
{
	unsigned char *message;
	const char *text;

	if (reader->is_too_deep) {
		error_set(why, E2BIG, "%d levels of nesting", JSON_DEEPEST);
		return JSON_TOO_BIG;
	}
	if (status == yajl_status_client_canceled)
		return JSON_STOPPED;
	message = yajl_get_error(reader->parser, 0, NULL, 0);
	text = message ? (const char *)message : "";
	error_set(why, EINVAL, "it is not valid JSON at byte %s (%.*s)",
		  format_count(reader->broken_at).text, (int)strcspn(text, ".\n"), text);
	yajl_free_error(reader->parser, message);
	return JSON_MALFORMED;
}

/* JSON_WHOLE means that the next piece may follow. */
static enum json_outcome parse_piece(struct reader *reader, const uint8_t *piece, size_t size,
				     uint64_t offset, struct error *why)
{
	const struct json_visitor *visitor = reader->visitor;

	for (size_t at = 0; at < size;) {
		enum json_outcome outcome;
		yajl_status status;

		if (!reader->parser) {
			at += resume(reader, piece + at, size - at);
			if (offset + at - reader->broken_at > LONGEST_SKIP)
				return JSON_MALFORMED;
			continue;
		}
		if ((status = yajl_parse(reader->parser, piece + at, size - at)) == yajl_status_ok)
			break;
		at += MIN(yajl_get_bytes_consumed(reader->parser), size - at);
		reader->broken_at = offset + at;
		outcome = explain(reader, status, why);
		if (outcome != JSON_MALFORMED ||
		    !visitor->is_broken(visitor->context, &reader->place, why->text))
			return outcome;
		yajl_free(reader->parser);
		reader->parser = NULL;
	}
	return JSON_WHOLE;
}

static enum json_outcome feed(struct reader *reader, gzFile file, struct read_ahead *ahead,
			      uint64_t most_bytes, struct error *why)
{
	uint64_t offset = 0, moved_at = 0;
	const uint8_t *piece;
	const char *trouble;
	int size, code;

	while ((size = read_ahead_next(ahead, &piece)) > 0) {
		enum json_outcome outcome = parse_piece(reader, piece, (size_t)size, offset, why);

		if (outcome != JSON_WHOLE)
			return outcome;
		offset += (uint64_t)size;
		moved_at = reader->has_moved ? offset : moved_at;
		reader->has_moved = false;
		if (offset - moved_at >= LONGEST_VALUE || offset > most_bytes) {
			error_set(why, E2BIG, offset > most_bytes ? "%s" : "%s for one value",
				  format_bytes(offset > most_bytes ? most_bytes : LONGEST_VALUE)
					  .text);
			return JSON_TOO_BIG;
		}
	}
	trouble = gzerror(file, &code);
	if (size < 0) {
		error_set(why, EIO, "%s",
			  code == Z_ERRNO ? trouble : "its compressed data is damaged");
		return code == Z_ERRNO ? JSON_UNREADABLE : JSON_MALFORMED;
	}
	if (!reader->parser)
		return JSON_MALFORMED;
	if (yajl_complete_parse(reader->parser) == yajl_status_ok)
		return JSON_WHOLE;
	error_set(why, EINVAL, "it is cut off after %s", format_bytes(offset).text);
	return JSON_CUT;
}

enum json_outcome json_read(gzFile file, uint64_t most_bytes, const struct json_visitor *visitor,
			    struct error *why)
{
	struct reader *reader = xcalloc(1, sizeof(*reader));
	struct read_ahead *ahead = read_ahead_new(file);
	enum json_outcome outcome;

	reader->visitor = visitor;
	for (uint8_t i = 0; visitor->keys[i]; i++) {
		size_t length = strlen(visitor->keys[i]);

		*slot_of(reader, visitor->keys[i], length) =
			(struct key_slot){ visitor->keys[i], length, i + 1 };
	}
	start_parser(reader);
	outcome = feed(reader, file, ahead, most_bytes, why);
	if (reader->parser)
		yajl_free(reader->parser);
	read_ahead_free(ahead);
	free(reader);
	return outcome;
}

bool json_is(struct json_value value, const char *text)
{
	return strlen(text) == value.length && memcmp(value.text, text, value.length) == 0;
}

static bool with_exponent(struct json_value value, int decimals, int64_t *number)
{
	char text[64], *end;
	double scaled;

	snprintf(text, sizeof(text), "%.*s", (int)MIN(value.length, sizeof(text)), value.text);
	scaled = strtod(text, &end) * pow(10, decimals);
	if (end == text || *end || !(fabs(scaled) < (double)LARGEST))
		return false;
	*number = llround(scaled);
	return true;
}

/* A double has too few digits for nanoseconds since 1970. */
bool json_fixed(struct json_value value, int decimals, int64_t *number)
{
	const char *at = value.text, *end = at + value.length;
	bool is_negative = at < end && *at == '-', in_fraction = false;
	int64_t sum = 0;
	int missing = decimals;

	at += is_negative;
	if (at == end)
		return false;
	for (; at < end; at++) {
		if (*at == '.' && !in_fraction) {
			in_fraction = true;
		} else if (*at < '0' || *at > '9' || sum > LARGEST / 10) {
			return with_exponent(value, decimals, number);
		} else if (!in_fraction || missing) {
			sum = sum * 10 + (*at - '0');
			missing -= in_fraction;
		}
	}
	for (; missing; missing--) {
		if (sum > LARGEST / 10)
			return false;
		sum *= 10;
	}
	*number = is_negative ? -sum : sum;
	return true;
}
