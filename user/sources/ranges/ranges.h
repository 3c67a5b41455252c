/* The module behind every source whose events are ranges. */
#pragma once

#include "capture/module.h"

extern const struct module range_module;
