/* The modules that belong to no source, and that the capture starts itself. */
#pragma once

#include "capture/module.h"

extern const struct module process_module, death_module, code_module, jobs_module;
