/*
 * Which of its host's GPUs a process works on, and what nvidia-smi read there. rules/gpu_fault.c
 * has the code. Devices belong to the model, and texts to the report.
 */
#pragma once

#include "analysis/diagnosis/report.h"
#include "job/model.h"

#define SLOW_GPU_ADVICE                                                                            \
	"Compare this GPU's clock, power and temperature with its neighbours', and see whether "   \
	"another process uses it. If the slowness follows the rank to another GPU, its batches are larger."

/* NULL if its GPU is unknown, or has no readings. */
const struct device *gpu_of(const struct job_process *process);

/* The host's index of that GPU, with or without readings. "" if it is unknown, or one of several.
 */
const char *say_gpu_index(struct report *report, const struct job_process *process);

/* Adds what is known of that GPU as evidence: its index, PCI address and mean readings. */
void add_gpu_facts(struct report *report, struct finding *finding,
		   const struct job_process *process);
