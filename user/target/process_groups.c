#include "target/process_groups.h"

#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "target/memory.h"

#define WORD 8
#define OBJECT_WORDS 64
#define TEXT_SIZE 256
#define MAX_STORES 16
#define MAX_GROUPS_SEARCHED 32

/* libstdc++'s std::map, in words. */
#define MAP_ROOT 2
#define MAP_COUNT 5
#define NODE_LEFT 2
#define NODE_RIGHT 3
#define NODE_KEY 4

/* A string is its text's address, its length and a buffer; or, in the old ABI, only the address. */
#define STRING_WORDS 4
#define OLD_STRING_LENGTH_BEFORE 24

/* The start of an object, and whatever lies after it. */
struct object {
	pid_t pid;
	uint64_t words[OBJECT_WORDS];
	char type[TEXT_SIZE]; /* mangled; "" if it has no virtual functions */
};

static uint64_t word_at(pid_t pid, uint64_t address)
{
	uint64_t word = 0;

	target_read(pid, address, &word, sizeof(word));
	return word;
}

/* An object starts with its vtable, which follows its type_info, whose first member is a name. */
static bool read_object(pid_t pid, uint64_t address, struct object *object)
{
	*object = (struct object){ pid };
	if (!address || address % WORD ||
	    !target_read(pid, address, object->words, sizeof(object->words)))
		return false;
	target_read_text(pid, word_at(pid, word_at(pid, object->words[0] - WORD) + WORD),
			 object->type, sizeof(object->type));
	return true;
}

static bool has_type(const struct object *object, const char *part)
{
	return strstr(object->type, part) && strstr(object->type, "4c10d");
}

/* Returns how many words the std::string at word `at` takes, or 0 if there is none. */
static size_t read_string(const struct object *object, size_t at, char text[TEXT_SIZE])
{
	if (at + STRING_WORDS >= OBJECT_WORDS ||
	    !target_read_text(object->pid, object->words[at], text, TEXT_SIZE))
		return 0;
	if (object->words[at + 1] == strlen(text))
		return STRING_WORDS;
	return word_at(object->pid, object->words[at] - OLD_STRING_LENGTH_BEFORE) == strlen(text);
}

/* Returns the word after the first string that is not empty among the first words, or 0. */
static size_t find_string(const struct object *object, size_t within, char text[TEXT_SIZE])
{
	for (size_t at = 2; at < within; at++) {
		size_t words = read_string(object, at, text);

		if (words && *text)
			return at + words;
	}
	*text = '\0';
	return 0;
}

/*
 * Every class here starts with its vtable and two reference counts, which take one word or, up to
 * PyTorch 2.2, two. The weak count is never 0, so the second such word is a small number.
 */
static size_t first_member(const struct object *object)
{
	return object->words[1] >> 32 ? 2 : 3;
}

static bool take_rank(uint64_t word, struct process_group *group)
{
	group->rank = (int32_t)word;
	group->size = (int32_t)(word >> 32);
	return group->rank >= 0 && group->rank < group->size;
}

/* Each store's first member is a string: a prefix, before the store it wraps; a host; or a path. */
static void follow_stores(pid_t pid, uint64_t address, struct process_group *group,
			  struct buffer *prefixes)
{
	const size_t base_class_words = 8;
	char text[TEXT_SIZE];
	struct object store;
	size_t next;

	for (int depth = 0; depth < MAX_STORES; depth++) {
		if (!read_object(pid, address, &store) ||
		    !(next = find_string(&store, base_class_words, text)))
			return;
		if (has_type(&store, "8TCPStoreE"))
			snprintf(group->rendezvous, sizeof(group->rendezvous), "%s:%u", text,
				 (uint16_t)store.words[next]);
		else if (has_type(&store, "9FileStoreE"))
			snprintf(group->rendezvous, sizeof(group->rendezvous), "file://%s", text);
		if (!has_type(&store, "11PrefixStoreE"))
			return;
		buffer_add(prefixes, text, strlen(text) + 1);
		address = store.words[next];
	}
}

/* The first group is named "0", unless an attempt to make it failed. Later releases describe it. */
static bool is_default(const char *name, const struct object *object)
{
	char description[TEXT_SIZE];

	return strcmp(name, "0") == 0 ||
	       (find_string(object, 12, description) && strcmp(description, "default_pg") == 0);
}

/* A c10d::ProcessGroup has its store, which MPI's lacks, and then its rank and size. */
static enum group_search read_entry(const struct object *node, struct process_group *group)
{
	char name[TEXT_SIZE];
	size_t key_words = read_string(node, NODE_KEY, name), at;
	struct object object, store;
	struct buffer prefixes = { 0 };

	*group = (struct process_group){ node->words[NODE_KEY + key_words] };
	if (!key_words || !read_object(node->pid, group->address, &object) ||
	    !strstr(object.type, "ProcessGroup"))
		return GROUP_NOT_UNDERSTOOD;
	if (!(uint32_t)object.words[1] || !is_default(name, &object))
		return GROUP_NONE; /* the registry's references are weak */
	at = first_member(&object);
	if ((object.words[at] &&
	     (!read_object(node->pid, object.words[at], &store) || !strstr(store.type, "Store"))) ||
	    !take_rank(object.words[at + 1], group))
		return GROUP_NOT_UNDERSTOOD;
	follow_stores(node->pid, object.words[at], group, &prefixes);
	group->prefix_hash = hash_bytes(prefixes.data, prefixes.size);
	buffer_free(&prefixes);
	return GROUP_FOUND;
}

/* In order of name, which puts "0" first. */
enum group_search default_group_read(pid_t pid, uint64_t registry, struct process_group *group)
{
	uint64_t map[MAP_COUNT + 1] = { 0 }, path[MAX_GROUPS_SEARCHED], next;
	enum group_search result = GROUP_NONE;
	struct object node;
	size_t depth = 0;

	target_read(pid, registry, map, sizeof(map));
	next = map[MAP_COUNT] ? map[MAP_ROOT] : 0;
	for (int i = 0; i < MAX_GROUPS_SEARCHED && result == GROUP_NONE; i++) {
		for (; next && depth < ARRAY_SIZE(path);
		     next = word_at(pid, next + NODE_LEFT * WORD))
			path[depth++] = next;
		if (!depth)
			break;
		result = read_object(pid, path[--depth], &node) ? read_entry(&node, group)
								: GROUP_NOT_UNDERSTOOD;
		next = node.words[NODE_RIGHT];
	}
	return result;
}

/* Two strings in a row. Before PyTorch 2.3 a group has neither, or only its name. */
static bool read_names(const struct object *object, size_t at, struct group_names *names)
{
	char text[TEXT_SIZE];
	size_t words = read_string(object, at, text);

	text_copy(names->name, sizeof(names->name), words ? text : "");
	words = words ? read_string(object, at + words, text) : 0;
	text_copy(names->description, sizeof(names->description), words ? text : "");
	return words;
}

/* A c10d::Backend has its rank and size, and soon after them its group's names. */
static bool read_backend(pid_t pid, const char *type, struct object *backend,
			 struct process_group *group)
{
	if (!read_object(pid, group->address, backend) || !has_type(backend, type) ||
	    !take_rank(backend->words[first_member(backend)], group))
		return false;
	read_names(backend, first_member(backend) + 2, &group->names);
	return true;
}

bool nccl_group_read(pid_t pid, struct process_group *group)
{
	struct object backend;

	return read_backend(pid, "ProcessGroupNCCL", &backend, group);
}

/* They are the first strings after c10d::Work, which has none. */
bool work_group_read(pid_t pid, uint64_t work, struct group_names *names)
{
	struct object object;

	if (!read_object(pid, work, &object) || !has_type(&object, "WorkNCCL"))
		return false;
	for (size_t at = 2; at < OBJECT_WORDS / 2; at++) {
		if (read_names(&object, at, names) && *names->name)
			return true;
	}
	*names = (struct group_names){ 0 };
	return false;
}

bool gloo_group_read(pid_t pid, struct process_group *group)
{
	const char *name = group->names.name;
	struct buffer prefixes = { 0 };
	struct object backend, store;
	bool found = false;

	if (!read_backend(pid, "ProcessGroupGloo", &backend, group))
		return false;
	for (size_t at = first_member(&backend); at < OBJECT_WORDS && !found; at++) {
		if (!read_object(pid, backend.words[at], &store) ||
		    !has_type(&store, "9GlooStoreE"))
			continue;
		prefixes.size = 0;
		*group->rendezvous = '\0';
		follow_stores(pid, store.words[1], group, &prefixes);
		/* Padding may still hold the address of another group's store. */
		found = prefixes.size && memmem(prefixes.data, prefixes.size, name, strlen(name));
	}
	group->prefix_hash = hash_bytes(prefixes.data, prefixes.size);
	buffer_free(&prefixes);
	return found;
}
