#include "target/predict.h"

#include <elf.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "target/maps.h"
#include "target/memory.h"

#define MAX_FILES 512
#define MAX_ARGUMENTS 64
#define MAX_SEARCH_PATH 65536
#define CACHE_MAGIC "glibc-ld.so.cache1.1"

/* Where wheels and conda put libraries, under the prefix of a Python environment. */
static const char *const python_directories[] = {
	"lib/python3*/*-packages/nvidia/*/lib",
	"lib/python3*/*-packages/torch/lib",
	"targets/*/lib",
	"lib",
};

struct search {
	const struct prediction *prediction;
	struct map opened; /* paths */
	struct map found;  /* names of libraries: the loader takes each only once */
	struct map system; /* from a name to its path in ld.so.cache */
	struct buffer cache;
};

/* One file's dependencies, and the directories that it names for them. */
struct needs {
	struct search *search;
	char *origin;
	struct buffer directories;
};

static bool open_file(struct search *search, const char *path, const char *inherited);

static void read_system_cache(struct search *search)
{
	struct {
		char magic[20];
		uint32_t count, unused[6];
	} header;
	struct {
		uint32_t flags, name, path, unused[3];
	} entry;
	const char *text, *start;
	size_t size;

	read_small_file(&search->cache, 16 << 20, "/etc/ld.so.cache");
	text = buffer_text(&search->cache);
	start = memmem(text, search->cache.size, CACHE_MAGIC, strlen(CACHE_MAGIC));
	size = start ? search->cache.size - (size_t)(start - text) : 0;
	if (size < sizeof(header))
		return;
	memcpy(&header, start, sizeof(header));
	for (size_t i = 0; i < MIN(header.count, (size - sizeof(header)) / sizeof(entry)); i++) {
		const char **path;

		memcpy(&entry, start + sizeof(header) + i * sizeof(entry), sizeof(entry));
		if (entry.name >= size || entry.path >= size || !(entry.flags & 0xff00))
			continue; /* damaged, or a 32-bit library */
		path = map_obtain_text(&search->system, start + entry.name, sizeof(*path), NULL);
		*path = *path ? *path : start + entry.path;
	}
}

static void add_directories(void *context, const char *list)
{
	struct needs *needs = context;

	while (*list && needs->directories.size < MAX_SEARCH_PATH) {
		size_t skip = text_starts_with(list, "$ORIGIN")	    ? 7
			      : text_starts_with(list, "${ORIGIN}") ? 9
								    : 0;

		if (skip)
			buffer_add_text(&needs->directories, needs->origin);
		else
			buffer_add(&needs->directories, list, 1);
		list += skip ? skip : 1;
	}
	buffer_add_text(&needs->directories, ":");
}

static void open_needed(void *context, const char *name)
{
	struct needs *needs = context;
	char *list = xstrdup(buffer_text(&needs->directories)), *rest = list, *directory;
	const char **system = map_find_text(&needs->search->system, name);
	char path[PATH_MAX];
	bool is_new, found = false;

	map_obtain_text(&needs->search->found, name, 0, &is_new);
	if (is_new && strchr(name, '/'))
		found = open_file(needs->search, name, "");
	while (is_new && !found && (directory = strsep(&rest, ":"))) {
		snprintf(path, sizeof(path), "%s/%s", directory, name);
		found = *directory &&
			open_file(needs->search, path, buffer_text(&needs->directories));
	}
	if (is_new && !found && system)
		open_file(needs->search, *system, "");
	free(list);
}

static char *directory_of(const char *path)
{
	return xasprintf("%.*s", (int)(path_basename(path) - path), path);
}

static void open_wanted_in(struct search *search, const char *directory_pattern)
{
	char *pattern = xasprintf("%s/lib*.so*", directory_pattern);
	glob_t matches;

	if (glob(pattern, 0, NULL, &matches) == 0) {
		for (size_t i = 0; i < matches.gl_pathc; i++) {
			const char *path = matches.gl_pathv[i], *name = path_basename(path);

			if (!map_find_text(&search->found, name) &&
			    search->prediction->wanted(search->prediction->context, name, false) &&
			    open_file(search, path, ""))
				map_intern(&search->found, name);
		}
		globfree(&matches);
	}
	free(pattern);
}

/* Opens a file and what it links, in the dynamic loader's order of search. */
static bool open_file(struct search *search, const char *path, const char *inherited)
{
	const char *from_environment = getenv("LD_LIBRARY_PATH");
	struct needs needs = { .search = search };
	char real[PATH_MAX];
	struct binary *binary;

	if (!realpath(path, real) || map_count(&search->opened) >= MAX_FILES)
		return false;
	if (map_find_text(&search->opened, real))
		return true;
	binary = search->prediction->open(search->prediction->context, real);
	if (!binary)
		return false;
	map_intern(&search->opened, real);

	needs.origin = directory_of(real);
	binary_each_dynamic(binary, DT_RPATH, add_directories, &needs);
	add_directories(&needs, from_environment ? from_environment : "");
	binary_each_dynamic(binary, DT_RUNPATH, add_directories, &needs);
	if (strlen(inherited) < PATH_MAX)
		add_directories(&needs, inherited);
	binary_each_dynamic(binary, DT_NEEDED, open_needed, &needs);
	buffer_free(&needs.directories);
	free(needs.origin);
	return true;
}

static void open_python_environment(struct search *search, const char *interpreter)
{
	char *bin = directory_of(interpreter);
	bool is_system = strcmp(bin, "/usr/bin/") == 0 || strcmp(bin, "/bin/") == 0;

	for (size_t i = 0; i < ARRAY_SIZE(python_directories) && !is_system; i++) {
		char *pattern = xasprintf("%s../%s", bin, python_directories[i]);

		open_wanted_in(search, pattern);
		free(pattern);
	}
	free(bin);
}

/* The program that a script's first line names, for free(), or NULL. */
static char *interpreter_of(const char *script)
{
	char line[256] = "", program[256], argument[256] = "";
	int fd = open_regular(script);
	ssize_t got = fd < 0 ? 0 : read(fd, line, sizeof(line) - 1);

	if (fd >= 0)
		close(fd);
	line[strcspn(line, "\n")] = '\0';
	if (got <= 0 || sscanf(line, "#! %255s %255s", program, argument) < 1)
		return NULL;
	return find_program(strcmp(path_basename(program), "env") == 0 ? argument : program);
}

static void open_program(struct search *search, const char *path)
{
	char *interpreter = open_file(search, path, "") ? xstrdup(path) : interpreter_of(path);

	if (interpreter && text_starts_with(path_basename(interpreter), "python"))
		open_python_environment(search, interpreter);
	free(interpreter);
}

char *find_program(const char *name)
{
	const char *path = getenv("PATH");
	char *list, *rest, *directory, *found = NULL;
	struct stat status;

	if (strchr(name, '/'))
		return stat(name, &status) == 0 ? xstrdup(name) : NULL;
	rest = list = xstrdup(path ? path : "/bin:/usr/bin");
	while (!found && (directory = strsep(&rest, ":"))) {
		found = xasprintf("%s/%s", *directory ? directory : ".", name);
		if (stat(found, &status) != 0 || !S_ISREG(status.st_mode) ||
		    !(status.st_mode & 0111)) {
			free(found);
			found = NULL;
		}
	}
	free(list);
	return found;
}

static void open_command(struct search *search, const char *path, char *const *argv)
{
	const char *from_environment = getenv("LD_LIBRARY_PATH");
	char *list = xstrdup(from_environment ? from_environment : ""), *rest = list, *directory;

	open_program(search, path);
	/* The program that matters is often an argument of env, taskset or mpirun. */
	for (int i = 1; i < MAX_ARGUMENTS && argv[i]; i++) {
		char *program = *argv[i] == '-' ? NULL : find_program(argv[i]);

		if (program && access(program, X_OK) == 0 && !strstr(path_basename(program), ".so"))
			open_program(search, program);
		free(program);
	}
	while ((directory = strsep(&rest, ":"))) {
		if (*directory)
			open_wanted_in(search, directory);
	}
	free(list);
}

void predict_files(const struct prediction *prediction, const char *path, char *const *argv)
{
	struct search search = { .prediction = prediction };
	const char **system;

	read_system_cache(&search);
	if (path)
		open_command(&search, path, argv);
	map_for_each(system, &search.system) {
		const char *name = map_key(system);

		if (!map_find_text(&search.found, name) &&
		    prediction->wanted(prediction->context, name, true))
			open_file(&search, *system, "");
	}
	map_clear(&search.opened);
	map_clear(&search.found);
	map_clear(&search.system);
	buffer_free(&search.cache);
}
