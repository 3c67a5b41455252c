/*
 * Failures and messages. A function that can fail returns a negative errno and describes the
 * failure in a caller-owned struct error: what failed, why, and on further lines what to do.
 */
#pragma once

#define PRINTF_LIKE(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

struct error {
	char text[1536];
};

/* Describes a failure in err, which may be NULL, and returns -code. */
int error_set(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* The same, with ": " and strerror(code) appended. */
int error_set_errno(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Adds a line of advice under a failure that is already described. */
void error_advise(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Messages go to stderr after "sidelight: ", with later lines indented and controls escaped. */
void log_note(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
