/*
 * Where in a function to put its probe. The kernel emulates a push or a branch that a probe has
 * displaced, but single-steps anything else, at three times the cost.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PROLOGUE_BYTES 24

/*
 * How far the probe may move into x86-64 code: past instructions that touch neither the stack nor
 * an argument, and only to one that is emulated. Otherwise 0.
 */
size_t prologue_skip_x86(const uint8_t *code, size_t size);

bool is_emulated_x86(const uint8_t *code, size_t size);

/*
 * The same for a probe that reads only some arguments, one bit each: it may also pass instructions
 * that set the flags, a scratch register or another argument.
 */
size_t prologue_skip_unread_x86(const uint8_t *code, size_t size, unsigned read_arguments);
