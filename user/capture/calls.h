/* From the generic program's record to an event, by way of the modules. For the event thread. */
#pragma once

#include "capture/module.h"

void calls_decode(struct capture *capture, struct traced_thread *thread,
		  const struct call_record *record, size_t size);
