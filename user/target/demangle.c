/* Apart from binary.c because libiberty's header claims the names of base/memory.h. */
#include <libiberty/demangle.h>
#include <string.h>

#include "target/binary.h"

char *demangle(const char *name)
{
	/*
	 * libiberty's own limit refuses any name over 1 KB, as many kernels' are. The length bounds
	 * its use of the stack instead.
	 */
	const int options = DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT;
	char *plain = strlen(name) < SYMBOL_NAME_LIMIT ? cplus_demangle_v3(name, options) : NULL;

	return plain ? plain : xstrdup(name);
}
