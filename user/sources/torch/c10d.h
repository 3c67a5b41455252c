/* What torch.distributed's collectives have in common, whichever backend runs them. */
#pragma once

#include "base/memory.h"
#include "target/process_groups.h"
#include "trace/event.h"

#define OP_TYPE_SEND 12
#define OP_TYPE_RECV 13

/* The name of a c10d::OpType, or NULL. */
static inline const char *op_type_name(uint8_t type)
{
	static const char *const names[] = {
		[0] = "broadcast",	[1] = "all_reduce",	 [2] = "all_reduce",
		[3] = "reduce",		[4] = "all_gather",	 [5] = "all_gather",
		[6] = "all_gather",	[7] = "gather",		 [8] = "scatter",
		[9] = "reduce_scatter", [10] = "all_to_all",	 [11] = "all_to_all",
		[12] = "send",		[13] = "recv",		 [14] = "recv",
		[15] = "barrier",	[16] = "reduce_scatter", [17] = "coalesced",
		[18] = "all_reduce",
	};

	return type < ARRAY_SIZE(names) ? names[type] : NULL;
}

static inline void set_group_names(struct event *event, const struct group_names *names)
{
	event_set_text(event, FIELD_PG_NAME, *names->name ? names->name : NULL);
	event_set_text(event, FIELD_PG_DESC, *names->description ? names->description : NULL);
}
