/* What a watch without privileges shows to be wrong, and which ranks differ from the rest. */
#pragma once

#include "analysis/diagnosis/report.h"
#include "cli/why_watch.h"

/* Overwrites `report`, which the caller frees. Its verdict is never that a job is healthy. */
void judge_watch(const struct watch *watch, struct report *report);
