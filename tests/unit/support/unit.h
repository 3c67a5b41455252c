/* What every unit test includes: cmocka, and a seeded generator whose runs can be repeated. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

uint64_t random_next(uint64_t *seed);
