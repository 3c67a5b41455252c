/*
 * A streaming JSON writer that appends to a buffer of the caller's, who may drain it at any time.
 *
 * The output is valid, and safe on a terminal, for any input: control characters are escaped, and
 * a byte that is not UTF-8 becomes the four characters \xNN. Every value takes its key, which is
 * NULL inside an array and at the top. Start with: struct json json = { .out = &buffer };
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

struct json {
	struct buffer *out;
	bool in_html;	  /* also escape <, > and &, for use inside a <script> element */
	bool after_value; /* the next value needs a comma */
};

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

/* Ends a top-level value with a newline, after which another may follow. */
void json_end_line(struct json *json);

void json_text(struct json *json, const char *key, const char *value); /* NULL gives null */
void json_int(struct json *json, const char *key, int64_t value);
void json_uint(struct json *json, const char *key, uint64_t value);
void json_hex(struct json *json, const char *key, uint64_t value);  /* "0x7f00" */
void json_double(struct json *json, const char *key, double value); /* null unless finite */
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);

/* For ranks and the like: a negative value means unknown, and gives null. */
void json_known(struct json *json, const char *key, int64_t value);
