#include "cli/record_progress.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void progress_show(struct progress *progress, const char *format, ...)
{
	const char *terminal = getenv("TERM");
	char text[128];
	va_list args;

	if (tcgetpgrp(STDERR_FILENO) != getpgrp() || (terminal && strcmp(terminal, "dumb") == 0))
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (progress->in_title)
		fprintf(stderr, "%s\033]2;sidelight: %s\a", progress->shown ? "" : "\033[22;2t",
			text);
	else
		fprintf(stderr, "\r\033[Ksidelight: %s", text);
	progress->shown = true;
}

void progress_clear(struct progress *progress)
{
	if (progress->shown)
		fputs(progress->in_title ? "\033[23;2t" : "\r\033[K", stderr);
	progress->shown = false;
}
