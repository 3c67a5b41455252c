#include "job/code_lines.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/text.h"
#include "job/call_site.h"

#define FEWEST_CACHE_SLOTS 1024
#define MOST_CACHE_SLOTS 65536
#define CACHE_WAYS 4
#define SITE_SLOTS 8192
#define DESCRIBED_SLOTS 256
#define MOST_LINES 32768
#define MOST_SITES 131072
#define MOST_NODES 262144
#define MOST_IN_LOOP 4096
#define FILES_OF_A_LINE 16
#define RESOURCES_OF_A_LINE 64

struct described_stack {
	uint64_t key;
	struct buffer site;
};

/* A value of the map of sites. */
struct kept_site {
	struct site *site; /* in the array, or else here */
	struct site own;
};

static pthread_mutex_t sharing = PTHREAD_MUTEX_INITIALIZER;

/* clang-format off */
/* Any frame in such a file, and of that name if one is given, decides. The outermost wins. */
static const struct {
	enum work_kind kind;
	const char *file, *function;
} landmarks[] = {
	{ WORK_IMPORT,     "importlib._bootstrap>", "_find_and_load" },
	{ WORK_COMPILE,    "/torch/_dynamo/convert_frame.py", "_compile" },
	{ WORK_COMPILE,    "/torch/_inductor/compile_fx.py" },
	{ WORK_COMPILE,    "/torch/utils/cpp_extension.py" },
	{ WORK_COMPILE,    "/torch/jit/_trace.py" },
	{ WORK_COMPILE,    "/triton/compiler/" },
	{ WORK_COMPILE,    "/triton/runtime/autotuner.py", "_bench" },
	{ WORK_COMPILE,    "/jax/_src/compiler.py" },
	{ WORK_COMPILE,    "/jax/_src/interpreters/partial_eval.py" },
	{ WORK_COMPILE,    "/jax/_src/interpreters/mlir.py" },
	{ WORK_COMPILE,    "/numba/core/compiler.py" },
	{ WORK_CHECKPOINT, "/torch/serialization.py", "save" },
	{ WORK_CHECKPOINT, "/torch/distributed/checkpoint/" },
	{ WORK_CHECKPOINT, "/safetensors/", "save_file" },
	{ WORK_CHECKPOINT, "/orbax/checkpoint/" },
	{ WORK_CHECKPOINT, "/transformers/", "_save_checkpoint" },
	{ WORK_CHECKPOINT, "/transformers/", "save_pretrained" },
	{ WORK_CHECKPOINT, "/accelerate/", "save_state" },
	{ WORK_CHECKPOINT, "-packages/", "save_checkpoint" },
};

static const char *const frameworks[] = {
	"torch/", "jax/", "jaxlib/", "flax/", "optax/", "tensorflow/", "keras/", "transformers/",
	"accelerate/", "lightning/", "lightning_fabric/", "pytorch_lightning/", "torchmetrics/",
	"deepspeed/", "megatron/", "vllm/", "triton/", "nvidia/", "mpi4py/",
};

/* Native code of these does the model's computing or its waiting, or could be anyone's. */
static const char *const computing_libraries[] = {
	"libtorch", "libc10", "libcu", "libnccl", "libnv", "libgomp", "libomp", "libiomp", "libmkl",
	"libdnnl", "libopenblas", "libscipy_openblas", "libblas", "libmpi", "libopen-", "mca_",
	"libuc", "libfabric", "libc.", "libm.", "libpthread", "libstdc++", "libgcc", "ld-", "[vdso]",
};
/* clang-format on */

/* What follows site-packages or dist-packages in a path, or NULL. */
static const char *package_path(const struct frame *frame)
{
	const char *found = strstr(frame->file, "-packages/");

	return found ? found + strlen("-packages/") : NULL;
}

static bool starts_with_any(const char *text, const char *const *prefixes, size_t count)
{
	for (size_t i = 0; text && i < count; i++) {
		if (text_starts_with(text, prefixes[i]))
			return true;
	}
	return false;
}

static bool is_frameworks(const struct frame *frame)
{
	return site_is_generated(frame) ||
	       starts_with_any(package_path(frame), frameworks, ARRAY_SIZE(frameworks)) ||
	       (!frame->python && starts_with_any(path_basename(frame->file), computing_libraries,
						  ARRAY_SIZE(computing_libraries)));
}

/* Compiling imports, and tracing runs the user's functions, so the whole stack is searched. */
static const struct frame *find_landmark(const struct stack *stack, enum work_kind *kind)
{
	for (const struct frame *frame = stack->frames + stack->frame_count;
	     frame > stack->frames;) {
		frame--;
		for (size_t i = 0; i < ARRAY_SIZE(landmarks); i++) {
			if ((!landmarks[i].function ||
			     strcmp(frame->function, landmarks[i].function) == 0) &&
			    strstr(frame->file, landmarks[i].file)) {
				*kind = landmarks[i].kind;
				return frame;
			}
		}
	}
	return NULL;
}

/* The standard library works for whoever calls it. */
static enum work_kind kind_of_innermost(const struct stack *stack, const struct frame *site)
{
	for (const struct frame *frame = stack->frames; frame <= site; frame++) {
		if (is_frameworks(frame))
			return WORK_FRAMEWORK;
		if (frame->python && package_path(frame))
			break;
	}
	return WORK_OWN;
}

/* A comprehension or a lambda is a part of the function that holds it. */
static const char *name_of(const struct stack *stack, const struct frame *site)
{
	for (const struct frame *frame = site; frame < stack->frames + stack->frame_count;
	     frame++) {
		if (strcmp(frame->file, site->file) == 0 &&
		    (*frame->function != '<' || strcmp(frame->function, "<module>") == 0))
			return frame->function;
	}
	return site->function;
}

static void add_callee(struct buffer *out, const struct stack *stack, const struct frame *site)
{
	for (const struct frame *frame = site; frame-- > stack->frames && frame->python;) {
		const char *path = package_path(frame);

		if (is_frameworks(frame))
			continue;
		buffer_printf(out, "%s (%s)", frame->function,
			      path ? path : path_basename(frame->file));
		break;
	}
}

/*
 * The line that led to a landmark is outside it. But a module of the user's that is being imported
 * runs the user's own lines.
 */
static const struct frame *find_site(const struct stack *stack, enum work_kind *kind)
{
	const struct frame *site = call_site(stack), *landmark = find_landmark(stack, kind), *outer;
	uint32_t inside = landmark ? (uint32_t)(landmark - stack->frames) : 0;

	if (landmark && *kind == WORK_IMPORT && site < landmark && site_is_users(site)) {
		landmark = find_landmark(
			&(struct stack){ stack->frames, (uint32_t)(site - stack->frames) }, kind);
		if (landmark)
			return site;
	}
	if (!landmark) {
		*kind = kind_of_innermost(stack, site);
		return site;
	}
	outer = call_site(&(struct stack){ landmark, stack->frame_count - inside });
	return site_is_users(outer) ? outer : site;
}

static void note_loop(struct code_lines *lines, const struct stack *stack, const struct frame *site)
{
	const struct frame *end = stack->frames + stack->frame_count;
	bool runs_model = false;

	for (const struct frame *frame = stack->frames; frame < site; frame++)
		runs_model |= frame->python && is_frameworks(frame);
	for (const struct frame *frame = site;
	     runs_model && frame < end && map_count(&lines->loop) < MOST_IN_LOOP; frame++) {
		if (!frame->python || !site_is_users(frame))
			continue;
		lines->scratch.size = 0;
		buffer_printf(&lines->scratch, "%s (%s)", name_of(stack, frame), frame->file);
		map_intern(&lines->loop, buffer_text(&lines->scratch));
	}
}

bool code_line_is_in_loop(const struct code_lines *lines, const struct code_line *line)
{
	return map_find_text(&lines->loop, line->function);
}

static struct code_line *line_of(struct code_lines *lines, const struct stack *whole)
{
	struct stack stack = whole ? own_frames(whole) : (struct stack){ 0 };
	struct code_line wanted = { .kind = WORK_FRAMEWORK }, *line;
	const struct frame *site = stack.frame_count ? find_site(&stack, &wanted.kind) : NULL;
	struct buffer *key = &lines->scratch;
	bool added;

	if (site && (wanted.kind == WORK_FRAMEWORK || wanted.kind == WORK_COMPILE))
		note_loop(lines, &stack, site);
	key->size = 0;
	if (site && site->python) {
		const char *name = name_of(&stack, site);

		buffer_printf(key, "%s (%s:%" PRIu32 ")%c%s (%s)%c", name, site->file, site->line,
			      0, name, site->file, 0);
		if (wanted.kind == WORK_OWN)
			add_callee(key, &stack, site);
		wanted.is_users = site_is_users(site);
		wanted.is_innermost = site == stack.frames || !site[-1].python;
	} else {
		buffer_add(key, "\0", 2);
	}
	buffer_add(key, (char[]){ 0, (char)wanted.kind, (char)wanted.is_innermost }, 3);
	if (site && map_count(&lines->lines) >= MOST_LINES &&
	    !map_find(&lines->lines, key->data, key->size))
		return line_of(lines, NULL);
	line = map_obtain(&lines->lines, key->data, key->size, sizeof(*line), &added);
	if (added) {
		*line = wanted;
		line->where = map_key(line);
		line->function = line->where + strlen(line->where) + 1;
		line->callee = line->function + strlen(line->function) + 1;
	}
	return line;
}

static const struct stack_node *node_of(struct code_lines *lines, const struct stack *whole)
{
	struct stack stack = own_frames(whole);
	const struct stack_node *caller = NULL;

	for (uint32_t i = stack.frame_count; i-- > 0 && map_count(&lines->nodes) < MOST_NODES;) {
		const struct frame *frame = &stack.frames[i];
		const char *function = map_intern(&lines->texts, frame->function);
		const char *file = map_intern(&lines->texts, frame->file);
		uintptr_t key[] = { (uintptr_t)caller, (uintptr_t)function, (uintptr_t)file,
				    frame->line };
		struct stack_node *node =
			map_obtain(&lines->nodes, key, sizeof(key), sizeof(*node), NULL);

		*node = (struct stack_node){ caller, function, file, frame->line,
					     site_is_users(frame) };
		caller = node;
	}
	return caller;
}

void code_lines_share(struct code_lines *lines, struct code_lines *keeper)
{
	lines->shared = keeper;
	pthread_mutex_lock(&sharing);
	if (!keeper->array)
		keeper->array = xcalloc(MOST_SITES, sizeof(*keeper->array));
	pthread_mutex_unlock(&sharing);
}

/* Returns the set that keeps the lines, which is the caller's until it lets go. */
static struct code_lines *hold(struct code_lines *lines)
{
	if (!lines->shared)
		return lines;
	pthread_mutex_lock(&sharing);
	return lines->shared;
}

static void let_go(const struct code_lines *lines)
{
	if (lines->shared)
		pthread_mutex_unlock(&sharing);
}

/* The slot that has this key, or else a free one nearby, or else the one to give up. */
static struct known_stack *cache_slot(const struct code_lines *lines, uint64_t key)
{
	size_t first = hash_word(key, 0), mask = lines->cache_slots - 1;

	for (size_t i = 0; i < CACHE_WAYS; i++) {
		struct known_stack *known = &lines->cache[(first + i) & mask];

		if (known->key == key || !known->key)
			return known;
	}
	return &lines->cache[first & mask];
}

/* It starts small, since a few stacks in a large table would each have a page of their own. */
static void grow_cache(struct code_lines *lines)
{
	struct known_stack *old = lines->cache;
	size_t count = old ? lines->cache_slots : 0;

	lines->cache_slots = MAX(2 * count, FEWEST_CACHE_SLOTS);
	lines->cache = xcalloc(lines->cache_slots, sizeof(*lines->cache));
	for (size_t i = 0; i < count; i++) {
		if (old[i].key)
			*cache_slot(lines, old[i].key) = old[i];
	}
	free(old);
}

struct known_stack code_lines_meet(struct code_lines *lines, const struct stack *stack)
{
	uint64_t key = stack ? stack->key : 0;
	struct code_lines *keeper;
	struct known_stack *known, keyless;

	if (!lines->cache)
		grow_cache(lines);
	known = key ? cache_slot(lines, key) : &keyless;
	if (key && known->key == key)
		return *known;
	if (key && known->key && lines->cache_slots < MOST_CACHE_SLOTS) {
		grow_cache(lines);
		known = cache_slot(lines, key);
	}
	keeper = hold(lines);
	*known = (struct known_stack){ key, line_of(keeper, stack),
				       stack && keeper->keeps_stacks ? node_of(keeper, stack)
								     : NULL };
	let_go(lines);
	return *known;
}

const char *code_lines_describe(struct code_lines *lines, const struct stack *stack)
{
	struct described_stack *known;

	if (!stack)
		return "";
	if (!lines->described)
		lines->described = xcalloc(DESCRIBED_SLOTS, sizeof(*lines->described));
	known = &lines->described[hash_word(stack->key, 0) % DESCRIBED_SLOTS];
	if (!stack->key || known->key != stack->key) {
		known->key = stack->key;
		known->site.size = 0;
		describe_site(stack, &known->site);
	}
	return buffer_text(&known->site);
}

static struct site *obtain_site(struct code_lines *lines, struct site wanted)
{
	const uintptr_t head[] = { (uintptr_t)wanted.line, 2 * wanted.part + wanted.holds_gil };
	const char *slash = strrchr(wanted.resource, '/');
	struct buffer *key = &lines->scratch;
	struct kept_site *kept;

	key->size = 0;
	buffer_add(key, head, sizeof(head));
	buffer_add_text(key, wanted.resource);
	kept = map_find(&lines->sites, key->data, key->size);
	if (kept)
		return kept->site;
	if (wanted.line->resources >= RESOURCES_OF_A_LINE || map_count(&lines->sites) >= MOST_SITES)
		key->size = sizeof(head);
	else if (wanted.line->resources >= FILES_OF_A_LINE && slash)
		key->size -= strlen(slash + 1);
	kept = map_obtain(&lines->sites, key->data, key->size, sizeof(*kept), NULL);
	if (kept->site)
		return kept->site;
	kept->site = lines->array && lines->array_count < MOST_SITES
			     ? &lines->array[lines->array_count++]
			     : &kept->own;
	wanted.resource =
		key->size > sizeof(head) ? (const char *)map_key(kept) + sizeof(head) : "";
	wanted.line->resources += *wanted.resource != '\0';
	*kept->site = wanted;
	return kept->site;
}

struct site *code_lines_site(struct code_lines *lines, struct site wanted)
{
	uint64_t hash = hash_word((uintptr_t)wanted.line, 2 * wanted.part + wanted.holds_gil);
	struct site **cached;

	if (*wanted.resource)
		hash ^= hash_bytes(wanted.resource, strlen(wanted.resource));
	if (!lines->site_cache)
		lines->site_cache = xcalloc(SITE_SLOTS, sizeof(void *));
	cached = &lines->site_cache[hash % SITE_SLOTS];
	if (*cached && (*cached)->line == wanted.line && (*cached)->part == wanted.part &&
	    (*cached)->holds_gil == wanted.holds_gil &&
	    (*wanted.resource ? strcmp((*cached)->resource, wanted.resource) == 0
			      : !*(*cached)->resource))
		return *cached;
	*cached = obtain_site(hold(lines), wanted);
	let_go(lines);
	return *cached;
}

void code_lines_sweep(struct code_lines *lines)
{
	struct code_line *line;
	struct kept_site *kept;
	size_t count = map_count(&lines->lines);

	free(lines->site_cache);
	lines->site_cache = NULL;
	map_for_each(kept, &lines->sites) {
		struct site *site = kept->site;

		site->line->is_used |= site->is_used;
		if (site->is_used) {
			site->is_used = false;
			continue;
		}
		site->line->resources -= *site->resource != '\0';
		map_remove(&lines->sites, kept);
	}
	map_for_each(line, &lines->lines) {
		if (line->is_used)
			line->is_used = false;
		else
			map_remove(&lines->lines, line);
	}
	if (map_count(&lines->lines) != count) {
		free(lines->cache);
		lines->cache = NULL;
	}
}

void code_lines_free(struct code_lines *lines)
{
	map_clear(&lines->sites);
	map_clear(&lines->lines);
	map_clear(&lines->nodes);
	map_clear(&lines->loop);
	map_clear(&lines->texts);
	buffer_free(&lines->scratch);
	for (size_t i = 0; lines->described && i < DESCRIBED_SLOTS; i++)
		buffer_free(&lines->described[i].site);
	free(lines->described);
	free(lines->array);
	free(lines->site_cache);
	free(lines->cache);
	*lines = (struct code_lines){ lines->keeps_stacks };
}
