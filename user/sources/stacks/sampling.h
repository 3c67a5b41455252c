/* --sample=cpu: a timer on each CPU. The stack module turns its records into events. */
#pragma once

#include "capture/module.h"

extern const struct module sample_module;
