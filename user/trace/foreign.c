#include "trace/foreign.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define RERECORD "To trace the job with Sidelight, put 'sidelight' for 'nsys' in its command line."
#define UNPACK "If it holds a trace, unpack it first: "
#define IMPORT(what)                                                                               \
	"If it is " what ", make a trace of it with 'sidelight import -o job.sltrace FILE'.\n"
#define EXPORT_FIRST                                                                               \
	"Its format is NVIDIA's own: read it with 'nsys stats', or run 'nsys export --type sqlite'\nand give the result to 'sidelight import'.\n"
#define USE_ORIGINAL "If it was exported from a trace, give the .sltrace file instead."

static const struct foreign_format {
	const char *magic, *suffix; /* either one is enough */
	const char *what, *advice;
	bool may_be_imported;
} formats[] = {
	{ "NVIDIA Tegra Profiler Report", ".nsys-rep", "an Nsight Systems report (.nsys-rep)",
	  EXPORT_FIRST RERECORD },
	{ NULL, ".qdrep", "an Nsight Systems report (.qdrep)", EXPORT_FIRST RERECORD },
	{ NULL, ".qdstrm", "an unfinished Nsight Systems capture (.qdstrm)",
	  "Only the nsys version that wrote it can turn it into a report, with 'nsys import' or "
	  "QdstrmImporter.\n" RERECORD },
	{ "SQLite format 3", NULL, "an SQLite database", IMPORT("an export of nsys") USE_ORIGINAL,
	  true },
	{ NULL, ".pftrace", "a Perfetto trace", USE_ORIGINAL },
	{ "{", ".json", "JSON", IMPORT("from torch.profiler") USE_ORIGINAL, true },
	{ NULL, ".json.gz", "compressed JSON", IMPORT("from torch.profiler") USE_ORIGINAL, true },
	{ NULL, ".sqlite.gz", "a compressed SQLite database",
	  IMPORT("an export of nsys") USE_ORIGINAL, true },
	{ "PERFILE2", NULL, "a perf.data file", "Read it with 'perf report'." },
	{ "\177ELF", NULL, "a program or a library",
	  "To trace a program, run 'sidelight record -- PROGRAM'." },
};

static const struct compression {
	const char *magic, *name, *suffix;
	const char *unpack; /* a command that takes the file's name */
	bool also_of_exports;
} compressions[] = {
	{ "\x28\xb5\x2f\xfd", "zstd", ".zst", "zstd -d", true },
	{ "\x50\x2a\x4d\x18", "zstd", ".zst", "zstd -d" }, /* as pzstd begins */
	{ "\x1f\x8b\x08", "gzip", ".gz", "gzip -d" },
	{ "\xfd\x37zXZ", "xz", ".xz", "xz -d" },
	{ "BZh", "bzip2", ".bz2", "bzip2 -d" },
	{ "\x04\x22\x4d\x18", "lz4", ".lz4", "lz4 -dm" },
	{ "PK\x03\x04", "zip", ".zip", "unzip" },
};

static bool begins_with(const uint8_t *start, size_t size, const char *magic)
{
	return size >= strlen(magic) && memcmp(start, magic, strlen(magic)) == 0;
}

static const struct compression *compression_of(const uint8_t *start, size_t size)
{
	for (size_t i = 0; i < ARRAY_SIZE(compressions); i++) {
		if (begins_with(start, size, compressions[i].magic))
			return &compressions[i];
	}
	return NULL;
}

static const struct compression *compression_named(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(compressions); i++) {
		if (text_ends_with(path, compressions[i].suffix))
			return &compressions[i];
	}
	return NULL;
}

bool is_compressed(const uint8_t *start, size_t size)
{
	return compression_of(start, size);
}

char *unpacked_name(const char *path)
{
	const struct compression *compression = compression_named(path);
	size_t suffix = compression ? strlen(compression->suffix) : 0;

	return xasprintf("%.*s", (int)(strlen(path) - suffix), path);
}

/* The tools go by the name, so a file that has lost its suffix must get it back first. */
static int explain_compression(const struct compression *compression, const char *path,
			       struct error *err)
{
	struct buffer word = { 0 };
	const char *quoted;

	buffer_add_text(&word, *path == '-' ? "./" : "");
	text_quote(&word, path);
	quoted = buffer_text(&word);
	error_set(err, EINVAL, "%s is compressed with %s, and cannot be read as it is.", path,
		  compression->name);
	if (text_ends_with(path, compression->suffix))
		error_advise(err, UNPACK "%s %s", compression->unpack, quoted);
	else
		error_advise(err, UNPACK "mv -i %s %s%s && %s %s%s", quoted, quoted,
			     compression->suffix, compression->unpack, quoted, compression->suffix);
	if (compression->also_of_exports && !strstr(path_basename(path), TRACE_SUFFIX))
		error_advise(err, USE_ORIGINAL);
	buffer_free(&word);
	return -EINVAL;
}

int explain_compressed_name(const char *path, struct error *err)
{
	return explain_compression(compression_named(path), path, err);
}

bool has_companion_name(const char *path)
{
	return text_starts_with(path_basename(path), "._") ||
	       text_starts_with(path_basename(path), ".#");
}

int explain_companion(const char *path, struct error *err)
{
	const char *name = path_basename(path);

	return error_set(err, EINVAL,
			 "%s is not a Sidelight trace: it is %s.\nGive %.*s%s instead.", path,
			 name[1] == '_' ? "where macOS keeps another file's attributes"
					: "an editor's lock on another file",
			 (int)(name - path), path, name + 2);
}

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
	return format->magic && begins_with(start, size, format->magic);
}

int explain_unimportable(const char *path, const uint8_t *start, size_t size, struct error *err)
{
	const struct compression *compression = compression_of(start, size);

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (!formats[i].may_be_imported && matches(&formats[i], path, start, size))
			return error_set(err, EINVAL, "%s cannot be imported: it is %s.\n%s", path,
					 formats[i].what, formats[i].advice);
	}
	return compression ? explain_compression(compression, path, err) : 0;
}

int explain_foreign(const char *path, const uint8_t *start, size_t size, struct error *err)
{
	const struct compression *compression = compression_of(start, size);

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (matches(&formats[i], path, start, size))
			return error_set(err, EINVAL, "%s is not a Sidelight trace: it is %s.\n%s",
					 path, formats[i].what, formats[i].advice);
	}
	if (compression)
		return explain_compression(compression, path, err);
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
