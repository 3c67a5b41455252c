/* Follows a register of a probed thread through its memory. */
#pragma once

#include "core.h"
#include "ranges/range_records.h"

static __always_inline __u64 evaluate(struct pt_regs *regs, const struct range_operand *operand)
{
	__u64 value = 0;

	if (!operand->used)
		return 0;
	if (operand->place != RANGE_NO_PLACE)
		bpf_probe_read_kernel(&value, sizeof(value), (void *)regs + operand->place);
	value += operand->offsets[0];
	for (int i = 0; i < RANGE_HOPS && i < operand->hops; i++) {
		if (bpf_probe_read_user(&value, sizeof(value), (void *)value))
			return 0;
		value += operand->offsets[i + 1];
	}
	return value;
}
