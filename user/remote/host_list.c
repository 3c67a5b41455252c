#include "remote/host_list.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"

#define NAME_LIMIT 255
#define FILE_LIMIT (16 << 20)
#define DIGITS "0123456789"
#define DIGITS_LIMIT 9
/* Nothing here means anything to a shell, should the user's own command pass a name to one. */
#define PUNCTUATION "._-@:/%+"

struct expansion {
	struct host_list *list;
	const char *pattern;
	size_t made; /* with those that were there already */
	struct error *err;
};

static bool is_ipv6(const char *name)
{
	const char *at = strchr(name, '@'), *start = at ? at + 1 : name;
	char *address = xasprintf("%.*s", (int)strcspn(start, "%"), start);
	struct in6_addr parsed;
	bool valid = inet_pton(AF_INET6, address, &parsed) == 1;

	free(address);
	return valid;
}

static int add_name(struct expansion *expansion, char *name)
{
	char *colon = strchr(name, ':');

	/* MPICH writes the number of slots as host:8. */
	if (colon && isdigit((unsigned char)colon[1]) && !is_ipv6(name))
		*colon = '\0';
	if (*name == '-')
		return error_set(expansion->err, EINVAL,
				 "'%s' is not a host name: it begins with '-', like an option.",
				 name);
	for (const char *at = name; *at || at == name; at++) {
		if (!*at || (!isalnum((unsigned char)*at) && !strchr(PUNCTUATION, *at)))
			return error_set(
				expansion->err, EINVAL,
				"'%s' is not a host name, which has only letters, digits and %s",
				expansion->pattern, PUNCTUATION);
	}
	if (++expansion->made > HOSTS_LIMIT || map_count(&expansion->list->names) >= HOSTS_LIMIT)
		return error_set(expansion->err, E2BIG, "with '%s' there are more than %s hosts.",
				 expansion->pattern, format_count(HOSTS_LIMIT).text);
	map_intern(&expansion->list->names, name);
	return 0;
}

struct range {
	long first, last;
	int width;
};

static bool take_number(const char **text, long *number)
{
	size_t length = strspn(*text, DIGITS);

	*number = strtol(*text, NULL, 10);
	*text += length;
	return length && length <= DIGITS_LIMIT;
}

/* Takes "7" or "01-16", and stops at the comma or bracket that follows. */
static bool take_range(const char **text, struct range *range)
{
	*text = skip_spaces(*text);
	range->width = (int)strspn(*text, DIGITS);
	if (!take_number(text, &range->first))
		return false;
	range->last = range->first;
	if (**text == '-') {
		++*text;
		if (!take_number(text, &range->last))
			return false;
	}
	return range->first <= range->last && (**text == ',' || **text == ']');
}

/* Adds every name that begins with `done` and goes on as the pattern `rest` says. */
static int expand(struct expansion *expansion, const char *done, const char *rest)
{
	int plain = (int)strcspn(rest, "["), rc = 0;
	const char *at = rest + plain, *end = strchr(at, ']');
	char name[2 * NAME_LIMIT];
	struct range range;

	if (strlen(done) + (size_t)plain > NAME_LIMIT)
		return error_set(expansion->err, EINVAL, "'%.40s...' is too long for a host name.",
				 expansion->pattern);
	if (!*at) {
		snprintf(name, sizeof(name), "%s%s", done, rest);
		return add_name(expansion, name);
	}
	while (rc == 0 && at != end) {
		at++;
		if (!end || !take_range(&at, &range))
			return error_set(
				expansion->err, EINVAL,
				"'%s' is not a list of hosts: brackets hold numbers and rising ranges, as in n[01-16,20].",
				expansion->pattern);
		for (long number = range.first; rc == 0 && number <= range.last; number++) {
			snprintf(name, sizeof(name), "%s%.*s%0*ld", done, plain, rest, range.width,
				 number);
			rc = expand(expansion, name, end + 1);
		}
	}
	return rc;
}

/* Up to the first space, or comma if asked, that is outside brackets. */
static size_t item_length(const char *text, bool to_comma)
{
	bool inside = false;
	const char *at = text;

	for (; *at && (inside || (skip_spaces(at) == at && !(to_comma && *at == ','))); at++)
		inside = *at == '[' || (inside && *at != ']');
	return (size_t)(at - text);
}

int host_list_add(struct host_list *list, const char *text, struct error *err)
{
	int rc = 0;

	while (rc == 0 && *(text = skip_spaces(text))) {
		size_t length = item_length(text, true);
		char *item = xasprintf("%.*s", (int)length, text);

		if (length)
			rc = expand(&(struct expansion){ list, item, 0, err }, "", item);
		free(item);
		text += MAX(length, 1);
	}
	return rc;
}

/* As in "slots=8", "slots = 8" or a bare "8". */
static bool is_settings(const char *text)
{
	size_t key = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-");

	return *skip_spaces(text + key) == '=' || !*skip_spaces(text + strspn(text, DIGITS));
}

static int add_line(struct host_list *list, char *line, struct error *err)
{
	char *hosts, *end;

	line[strcspn(line, "#")] = '\0';
	hosts = line + (skip_spaces(line) - line);
	end = hosts + item_length(hosts, false);
	while (end > hosts && end[-1] == ',' && *skip_spaces(end)) {
		end += skip_spaces(end) - end;
		end += item_length(end, false);
	}
	if (!is_settings(skip_spaces(end)))
		return error_set(
			err, EINVAL,
			"'%s' follows the host, and is no setting such as slots=8.\nPut each host on a line of its own.",
			skip_spaces(end));
	*end = '\0';
	return host_list_add(list, hosts, err);
}

static int read_text(const char *path, struct buffer *text, struct error *err)
{
	FILE *file = fopen(path, "re");
	int failure = file ? 0 : errno;

	while (file && !feof(file) && !failure && text->size <= FILE_LIMIT) {
		text->size += fread(buffer_reserve(text, BUFSIZ), 1, BUFSIZ, file);
		failure = ferror(file) ? errno : 0;
	}
	if (file)
		fclose(file);
	if (failure)
		return error_set_errno(err, failure, "cannot read the hostfile %s", path);
	if (text->size > FILE_LIMIT || strlen(buffer_text(text)) != text->size)
		return error_set(
			err, EINVAL,
			"%s is not a hostfile, which is text with a host on each line.\nIf it is UTF-16, save it as UTF-8.",
			path);
	return 0;
}

int host_list_read(struct host_list *list, const char *path, struct error *err)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	struct buffer text = { 0 };
	int rc = read_text(path, &text, err);
	char *line = buffer_text(&text);
	struct error fault;

	for (size_t number = 1; rc == 0 && *line; number++) {
		char *end = line + strcspn(line, "\r\n");
		char *next = end + (text_starts_with(end, "\r\n") ? 2 : *end != '\0');

		*end = '\0';
		if (text_starts_with(line, byte_order_mark))
			line += strlen(byte_order_mark);
		if (add_line(list, line, &fault) < 0)
			rc = error_set(err, EINVAL, "%s, line %zu: %s", path, number, fault.text);
		line = next;
	}
	buffer_free(&text);
	if (rc == 0 && !map_count(&list->names))
		return error_set(err, EINVAL, "the hostfile %s names no host.", path);
	return rc;
}

void host_list_free(struct host_list *list)
{
	map_clear(&list->names);
}
