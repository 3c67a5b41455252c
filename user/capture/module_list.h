/* Which modules a capture runs, and in what order. For the thread that opens and closes it. */
#pragma once

#include "capture/module.h"

int modules_validate(const struct capture_options *options, struct error *err);

/*
 * Each calls the hook of its name, and loads or attaches library discovery unless a module does
 * that work. Only discovery's failure is returned: a module's is reported, and the capture goes on.
 */
int modules_load(struct capture *capture, struct error *err);
int modules_start(struct capture *capture, struct error *err);
void modules_free(struct capture *capture);
