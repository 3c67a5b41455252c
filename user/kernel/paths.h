/* Turns a path as BPF found it into one as /proc would show it. */
#pragma once

#include "records.h"

#define PATH_TEXT_SIZE (PATH_SIZE + PATH_NAME_SIZE + 32)

/* A path that was too long or too deep keeps its end, after "...". */
const char *path_text(const struct reversed_path *path, char text[PATH_TEXT_SIZE]);
