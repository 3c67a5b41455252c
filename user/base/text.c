#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"

void text_copy(char *to, size_t size, const char *from)
{
	size_t length = strnlen(from, size - 1);

	memcpy(to, from, length);
	to[length] = '\0';
}

bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), tail = strlen(suffix);

	return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

const char *path_basename(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

size_t utf8_length(const char *text)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *at = (const unsigned char *)text;
	size_t length = at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
	uint32_t code = at[0] & (0x7fU >> length);

	if (at[0] < 0x80)
		return at[0] != 0;
	if (at[0] < 0xc2 || at[0] > 0xf4)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (at[i] & 0x3f);
	}
	if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return length;
}

void text_escape(struct buffer *out, const char *text)
{
	while (*text) {
		const unsigned char *at = (const unsigned char *)text;
		size_t length = utf8_length(text);

		if (!length || at[0] < 0x20 || at[0] == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0)) {
			buffer_printf(out, "\\x%02x", at[0]);
			length = 1;
		} else {
			buffer_add(out, text, length);
		}
		text += length;
	}
}

struct formatted format_count(uint64_t count)
{
	struct formatted out = { { 0 } };
	char digits[24], *to = out.text;
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*to++ = ',';
		*to++ = digits[i];
	}
	return out;
}

static struct formatted scale(double value, double step, const char *const *units)
{
	struct formatted out;
	size_t unit = 0;

	for (; units[unit + 1] && (value >= step || value <= -step); unit++)
		value /= step;
	snprintf(out.text, sizeof(out.text), "%.*f %s", unit ? 1 : 0, value, units[unit]);
	return out;
}

struct formatted format_bytes(uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", NULL };

	return scale((double)bytes, 1024, units);
}

struct formatted format_duration(int64_t ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s", NULL };

	return scale((double)ns, 1000, units);
}

bool parse_integer(const char *text, int64_t min, int64_t max, int64_t *value)
{
	long long parsed;
	char *end;

	errno = 0;
	parsed = strtoll(text, &end, 10);
	if (errno || end == text || *end || parsed < min || parsed > max)
		return false;
	*value = parsed;
	return true;
}

struct unit {
	const char *suffix;
	double factor;
};

static bool parse_scaled(const char *text, const struct unit *units, size_t count, int64_t *value)
{
	double number;
	char *end;

	if (!isdigit((unsigned char)*text) && *text != '.')
		return false;
	number = strtod(text, &end);
	for (size_t i = 0; i < count && end != text; i++) {
		if (strcasecmp(end, units[i].suffix) == 0 && number * units[i].factor < 4e18) {
			*value = (int64_t)(number * units[i].factor + 0.5);
			return true;
		}
	}
	return false;
}

bool parse_size(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{ "", 1 },	 { "B", 1 },	    { "K", 0x1p10 }, { "KiB", 0x1p10 },
		{ "M", 0x1p20 }, { "MiB", 0x1p20 }, { "G", 0x1p30 }, { "GiB", 0x1p30 },
	};
	int64_t value;

	if (!parse_scaled(text, units, ARRAY_SIZE(units), &value))
		return false;
	*bytes = (uint64_t)value;
	return true;
}

bool parse_duration(const char *text, int64_t unit_ns, int64_t *ns)
{
	const struct unit units[] = {
		{ "", (double)unit_ns }, { "ns", 1 },  { "us", 1e3 }, { "µs", 1e3 },
		{ "ms", 1e6 },		 { "s", 1e9 }, { "m", 60e9 }, { "h", 3600e9 },
	};

	return parse_scaled(text, units, ARRAY_SIZE(units), ns);
}

bool parse_share(const char *text, double *share)
{
	static const struct unit units[] = { { "", 1e7 }, { "%", 1e7 } };
	int64_t billionths;

	if (!parse_scaled(text, units, ARRAY_SIZE(units), &billionths) || billionths > 1000000000)
		return false;
	*share = (double)billionths / 1e9;
	return true;
}

size_t text_distance(const char *a, const char *b)
{
	size_t length = strlen(b), distance;
	size_t *row = xcalloc(length + 1, sizeof(*row));

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t replace = diagonal + (*a != b[j - 1]);

			diagonal = row[j];
			row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
		}
	}
	distance = row[length];
	free(row);
	return distance;
}
