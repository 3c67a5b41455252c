/* Where libstdc++ says why it aborts a process. Probes there cost nothing until it does. */
#pragma once

#include "base/memory.h"
#include "target/decode.h"

#define TERMINATE_HANDLER "_ZN9__gnu_cxx27__verbose_terminate_handlerEv"

typedef VEC(uint64_t) address_list;

/* Adds each call instruction of the handler, and of the pieces that the compiler split off it. */
void terminate_find_calls(const struct binary *binary, uint64_t handler, address_list *calls);
