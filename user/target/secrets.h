/* Keeps what looks like a secret out of the command lines that a trace stores. */
#pragma once

#include <stddef.h>

/*
 * Joins NUL-separated arguments, which end in a NUL at or after `size`. The result is for free().
 */
char *command_without_secrets(const char *arguments, size_t size);
