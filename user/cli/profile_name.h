/* nsys's patterns in the name of an output: %h, %p, %n, %q{VARIABLE} and %%. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/buffer.h"

/*
 * Replaces the contents of `name`, and appends ".sltrace" if it is missing. %n becomes the lowest
 * number from 1 that gives an unused name.
 */
int profile_name_expand(struct buffer *name, const char *pattern, pid_t pid, struct error *err);

bool profile_name_is_numbered(const char *pattern);
