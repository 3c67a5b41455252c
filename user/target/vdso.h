/*
 * The code that the kernel maps into every process, in which a thread that spins is often caught.
 */
#pragma once

#include <sys/types.h>

#include "target/binary.h"

#define VDSO_PATH "[vdso]"

/* Returns it as a file for binary_put(), and where the process has it; or NULL. */
struct binary *vdso_open(pid_t pid, uint64_t *start, uint64_t *size);
