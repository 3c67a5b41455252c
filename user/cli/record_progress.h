/* A line of progress on a terminal, for the commands that capture. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Beside a launched command, progress goes to the terminal's title and leaves its text alone. */
struct progress {
	bool in_title, shown;
};

void progress_show(struct progress *progress, const char *format, ...) PRINTF_LIKE(2, 3);
void progress_clear(struct progress *progress);
