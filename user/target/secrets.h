/* Keeps what looks like a secret out of the command lines and messages that a trace stores. */
#pragma once

#include <stddef.h>

/*
 * Joins NUL-separated arguments, which end in a NUL at or after `size`. The result is for free().
 */
char *command_without_secrets(const char *arguments, size_t size);

/* The same for prose, such as an exception's message, which may quote options and dictionaries. */
char *text_without_secrets(const char *text);
