#include "trace/foreign.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define RERECORD "To trace the job with Sidelight, put 'sidelight' for 'nsys' in its command line."
#define USE_ORIGINAL "If it was exported from a trace, give the .sltrace file instead."

static const struct foreign_format {
	const char *magic, *suffix; /* either one is enough */
	const char *what, *advice;
} formats[] = {
	{ "NVIDIA Tegra Profiler Report", ".nsys-rep", "an Nsight Systems report (.nsys-rep)",
	  "Its format is NVIDIA's own: read it with 'nsys stats' or 'nsys export'.\n" RERECORD },
	{ NULL, ".qdrep", "an Nsight Systems report (.qdrep)",
	  "Its format is NVIDIA's own: read it with 'nsys stats' or 'nsys export'.\n" RERECORD },
	{ NULL, ".qdstrm", "an unfinished Nsight Systems capture (.qdstrm)",
	  "Only the nsys version that wrote it can turn it into a report, with 'nsys import' or "
	  "QdstrmImporter.\n" RERECORD },
	{ "SQLite format 3", NULL, "an SQLite database", USE_ORIGINAL },
	{ NULL, ".pftrace", "a Perfetto trace", USE_ORIGINAL },
	{ "{", NULL, "JSON", USE_ORIGINAL },
	{ "PERFILE2", NULL, "a perf.data file", "Read it with 'perf report'." },
	{ "\x1f\x8b", NULL, "compressed with gzip", "If it holds a trace, unpack it first." },
	{ "\x28\xb5\x2f\xfd", NULL, "compressed with zstd",
	  "If it holds a trace, unpack it first. " USE_ORIGINAL },
	{ "\177ELF", NULL, "a program or a library",
	  "To trace a program, run 'sidelight record -- PROGRAM'." },
};

int explain_unopened(const char *path, int code, struct error *err)
{
	error_set_errno(err, code, "cannot open %s", path);
	if (code == EACCES)
		error_advise(err, "A trace is readable only by the user who recorded it. "
				  "Read it as that user, or have them share it.");
	return -code;
}

static bool matches(const struct foreign_format *format, const char *path, const uint8_t *start,
		    size_t size)
{
	if (format->suffix && text_ends_with(path, format->suffix))
		return true;
	return format->magic && size >= strlen(format->magic) &&
	       memcmp(start, format->magic, strlen(format->magic)) == 0;
}

int explain_foreign(const char *path, const uint8_t *start, size_t size, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (matches(&formats[i], path, start, size))
			return error_set(err, EINVAL, "%s is not a Sidelight trace: it is %s.\n%s",
					 path, formats[i].what, formats[i].advice);
	}
	if (!size)
		return error_set(err, EINVAL,
				 "%s is not a Sidelight trace: it is empty.\n"
				 "The tracer ended before it wrote anything, or the disk was full. "
				 "Record again.",
				 path);
	return error_set(err, EINVAL,
			 "%s is not a Sidelight trace.\n"
			 "Give a .sltrace file from 'sidelight record', or a directory of them.",
			 path);
}
