/* nsys's --command-file: options kept in a file. */
#pragma once

#include "cli/profile_plan.h"

/*
 * Appends the file's words, which are split at white space outside quotes and kept in `strings`.
 * A # that starts a word starts a comment.
 */
int profile_file_read(const char *path, struct map *strings, struct words *words,
		      struct error *err);
