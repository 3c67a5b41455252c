/*
 * Library discovery: the program that sends a RECORD_MAPPING for each file that is mapped as code.
 * For the thread that starts the capture.
 */
#pragma once

#include "kernel/kernel.h"

struct discovery_bpf;

/* Loading does nothing the second time. Free it also after a failure. */
int discovery_load(struct discovery_bpf **bpf, struct kernel *kernel, struct error *err);
int discovery_attach(struct discovery_bpf *bpf, struct kernel *kernel, struct error *err);
void discovery_free(struct discovery_bpf *bpf);
