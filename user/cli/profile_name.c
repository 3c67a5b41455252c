#include "cli/profile_name.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/memory.h"
#include "base/text.h"

#define EXTENSION ".sltrace"

/* `*at` is at the q of %q{VARIABLE}, and is left at its closing brace. */
static int add_variable(struct buffer *name, const char **at, struct error *err)
{
	const char *end = strchr(*at, '}'), *value;
	char *variable;

	if ((*at)[1] != '{' || !end)
		return error_set(err, EINVAL, "%%q in the output's name needs braces: %%q{RANK}.");
	variable = xasprintf("%.*s", (int)(end - *at - 2), *at + 2);
	value = getenv(variable);
	if (value) {
		buffer_add_text(name, value);
	} else {
		error_set(err, ENOENT, "the output's name uses %%q{%s}, but %s is not set.",
			  variable, variable);
		error_advise(err, "It is read from Sidelight's own environment, which sudo clears "
				  "unless it is given -E.");
	}
	free(variable);
	*at = end;
	return value ? 0 : -ENOENT;
}

/* Returns how many times the number was used, or a negative errno. */
static int expand(struct buffer *name, const char *pattern, pid_t pid, unsigned number,
		  struct error *err)
{
	struct utsname host;
	int uses = 0;

	name->size = 0;
	for (const char *at = pattern; *at; at++) {
		if (*at != '%' || *++at == '%') {
			buffer_add(name, at, 1);
		} else if (*at == 'h' && uname(&host) == 0) {
			buffer_add_text(name, host.nodename);
		} else if (*at == 'p') {
			buffer_printf(name, "%d", pid);
		} else if (*at == 'n') {
			buffer_printf(name, "%u", number);
			uses++;
		} else if (*at != 'q') {
			error_set(err, EINVAL, "the output's name has an unknown pattern '%%%.1s'.",
				  at);
			error_advise(err, "There are %%h, %%p, %%n, %%q{VARIABLE} and %%%%.");
			return -EINVAL;
		} else if (add_variable(name, &at, err)) {
			return -EINVAL;
		}
	}
	return uses;
}

int profile_name_expand(struct buffer *name, const char *pattern, pid_t pid, struct error *err)
{
	for (unsigned number = 1;; number++) {
		int uses = expand(name, pattern, pid, number, err);
		struct stat existing;

		if (uses < 0)
			return uses;
		if (!*path_basename(buffer_text(name)))
			return error_set(err, EINVAL, "the output '%s' lacks a file name.",
					 pattern);
		if (!text_ends_with(buffer_text(name), EXTENSION))
			buffer_add_text(name, EXTENSION);
		if (!uses || lstat(buffer_text(name), &existing) != 0)
			return 0;
	}
}

bool profile_name_is_numbered(const char *pattern)
{
	for (const char *at = strchr(pattern, '%'); at && at[1]; at = strchr(at + 2, '%')) {
		if (at[1] == 'n')
			return true;
	}
	return false;
}
