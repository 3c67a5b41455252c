/* Demangled names of kernels reach kilobytes, of which a person needs the function and its functor.
 */
#pragma once

#define SHORT_NAME_LIMIT 140 /* bytes */

/* For free(). A name that fits half a line stays as it is. */
char *short_name(const char *name);
