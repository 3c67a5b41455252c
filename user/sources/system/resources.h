/* The module of what starves a process without a call of its own: quotas, affinity, page faults. */
#pragma once

#include "capture/module.h"

extern const struct module resource_module;
