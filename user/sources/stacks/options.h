/* --stacks, --sample and --sampling-frequency. */
#pragma once

#include "base/error.h"
#include "capture/options.h"
#include "stacks/stack_records.h"

int stack_settings_parse(struct stack_settings *settings, const struct capture_options *options,
			 struct error *err);

/* The time between samples, or 0 for none. */
int sample_period_parse(int64_t *period, const struct capture_options *options, struct error *err);

/* Of wall-clock samples, once the options are known to be valid; 0 for none. */
int64_t wall_period_of(const struct capture_options *options);
