/*
 * The environment that a process has now. /proc/PID/environ shows only the memory that held it at
 * the exec: nothing that was set since, and nothing at all after setproctitle.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"

/*
 * Appends the variables that an identity keeps, each with its NUL, from the `environ` at `address`.
 * Does nothing while the environment is the one that `version` stands for, which starts as 0.
 */
void environment_read(pid_t pid, uint64_t address, uint64_t *version, struct buffer *out);
