/* The control path of libibverbs, which is table rows. */
#pragma once

#include "capture/module.h"

extern const struct api_table verbs_table;

struct verbs_texts {
	char device[40], gid[48];
};

/* Completes a call of verbs_table. Its strings are kept in `texts`. */
void verbs_complete_call(struct call *call, struct verbs_texts *texts);
