/* Turns a path as BPF found it into one as /proc would show it. */
#pragma once

#include "records.h"

#define PATH_TEXT_SIZE (PATH_SIZE + PATH_NAME_SIZE + 32)

/* A path that was too long or too deep keeps its end, after "...". */
const char *path_text(const struct reversed_path *path, char text[PATH_TEXT_SIZE]);

/* "10.0.0.7:5000", for free(); NULL if there is no port. */
char *peer_text(const struct socket_peer *peer);
