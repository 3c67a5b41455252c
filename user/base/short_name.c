#include "base/short_name.h"

#include <ctype.h>
#include <string.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/text.h"

#define LEFT_ALONE 72
#define DEEPEST 6 /* level of template arguments that is shown */
#define MOST_NESTING 64
#define ELLIPSIS "..."

/* A piece of the name. */
struct piece {
	const char *at, *end;
};

static bool starts(struct piece piece, const char *text)
{
	return (size_t)(piece.end - piece.at) >= strlen(text) && text_starts_with(piece.at, text);
}

/* Past the next character, or past the brackets that it opens. */
static const char *skip(struct piece piece)
{
	int open = 0;

	do {
		open += strchr("<({[", *piece.at) != NULL;
		open -= strchr(">)}]", *piece.at) != NULL;
	} while (++piece.at < piece.end && open > 0);
	return piece.at;
}

static struct piece inside(struct piece piece)
{
	const char *end = skip(piece);

	return (struct piece){ piece.at + 1, MAX(end - 1, piece.at + 1) };
}

/* Takes the first item off a list. */
static struct piece next_item(struct piece *list)
{
	struct piece item = *list;

	while (list->at < list->end && *list->at != ',')
		list->at = skip(*list);
	item.end = list->at;
	while (list->at < list->end && strchr(", ", *list->at))
		list->at++;
	return item;
}

/* How many more levels of template arguments may be shown, and of anything may be entered. */
struct room {
	int levels, nesting;
};

static void add_name(struct buffer *out, struct piece name, struct room room);

static void add_list(struct buffer *out, struct piece list, struct room room)
{
	if (room.levels-- <= 0) {
		buffer_add_text(out, ELLIPSIS);
		return;
	}
	while (list.at < list.end) {
		add_name(out, next_item(&list), room);
		buffer_add_text(out, list.at < list.end ? ", " : "");
	}
}

/* On the host, nvcc wraps a lambda as <flags..., __nv_dl_tag<type, &function, number>, ...>. */
static bool add_lambda_owner(struct buffer *out, struct piece arguments, struct room room)
{
	while (arguments.at < arguments.end) {
		struct piece tag = next_item(&arguments);

		if (!starts(tag, "__nv_dl_tag<") && !starts(tag, "__nv_dl_trailing_return_tag<"))
			continue;
		tag = inside((struct piece){ strchr(tag.at, '<'), tag.end });
		next_item(&tag);
		add_name(out, next_item(&tag), room);
		buffer_add_text(out, "::lambda(");
		tag = next_item(&arguments);
		while (tag.at < tag.end && *tag.at != '(')
			tag.at = skip(tag);
		if (tag.at < tag.end && tag.end[-1] == ')')
			add_list(out, inside(tag), room);
		buffer_add_text(out, ")");
		return true;
	}
	return false;
}

/* Returns where the word ends. Namespaces and classes go, but not the owner of a lambda. */
static const char *add_word(struct buffer *out, struct piece name, struct room room)
{
	struct piece rest = name;

	while (rest.at < rest.end && (isalnum((unsigned char)*rest.at) || *rest.at == '_'))
		rest.at++;
	if (starts(rest, "::") && !starts(rest, "::{") && !starts(rest, "::["))
		return rest.at + 2;
	if (starts(name, "__nv_") && starts(rest, "<") && add_lambda_owner(out, inside(rest), room))
		return skip(rest);
	buffer_add(out, name.at, (size_t)(rest.at - name.at));
	return rest.at;
}

/* Only a lambda's parameters tell it from the others of its function. */
static void add_lambda(struct buffer *out, struct piece parameters, struct room room)
{
	buffer_add_text(out, "::lambda(");
	add_list(out, inside(parameters), room);
	buffer_add_text(out, ")");
}

static size_t noise_at(struct piece name)
{
	static const char *const noise[] = {
		"(anonymous namespace)::", "::operator()", "<unnamed>::",
		"::operator ()",	   " const",	   "&"
	};

	for (size_t i = 0; i < ARRAY_SIZE(noise); i++) {
		if (starts(name, noise[i]))
			return strlen(noise[i]);
	}
	return 0;
}

static void add_name(struct buffer *out, struct piece name, struct room room)
{
	size_t start = out->size;

	if (room.nesting-- <= 0)
		return;
	if (starts(name, "&("))
		name = inside((struct piece){ name.at + 1, name.end });
	if (starts(name, "void "))
		name.at += strlen("void ");
	while (name.at < name.end) {
		if (noise_at(name)) {
			name.at += noise_at(name);
		} else if (isalnum((unsigned char)*name.at) || *name.at == '_') {
			name.at = add_word(out, name, room);
		} else if (starts(name, "::{lambda(") ||
			   starts(name, "::[lambda(")) { /* the second is nsys's */
			if (!starts((struct piece){ name.at + 3, name.end }, "lambda()"))
				add_lambda(out, (struct piece){ strchr(name.at, '('), name.end },
					   room);
			name.at = skip((struct piece){ name.at + 2, name.end });
		} else if (*name.at == '<') {
			buffer_add_text(out, "<");
			add_list(out, inside(name), room);
			buffer_add_text(out, ">");
			name.at = skip(name);
		} else if (*name.at == '(') {
			name.at = skip(name);
		} else {
			buffer_add(out, name.at++, 1);
		}
	}
	while (out->size > start && out->data[out->size - 1] == ' ')
		out->size--;
}

char *short_name(const char *name)
{
	struct piece whole = { name, name + strlen(name) };
	struct buffer out = { 0 };

	if (whole.end - whole.at <= LEFT_ALONE)
		return xstrdup(name);
	/* A functor is at the second level or below, so it is better to cut the end than that. */
	for (int levels = DEEPEST; levels >= 2 && (!out.size || out.size > SHORT_NAME_LIMIT);
	     levels--) {
		out.size = 0;
		add_name(&out, whole, (struct room){ levels, MOST_NESTING });
	}
	if (!out.size)
		buffer_add_text(&out, name);
	if (out.size > SHORT_NAME_LIMIT) {
		out.size = SHORT_NAME_LIMIT - strlen(ELLIPSIS);
		while (out.size && (out.data[out.size] & 0xc0) == 0x80)
			out.size--;
		buffer_add_text(&out, ELLIPSIS);
	}
	return buffer_text(&out);
}
