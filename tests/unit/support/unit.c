#include "unit.h"

#include "base/map.h"

uint64_t random_next(uint64_t *seed)
{
	++*seed;
	return hash_bytes(seed, sizeof(*seed));
}
