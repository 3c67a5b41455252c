#include "probes/sites.h"

#include "base/text.h"
#include "target/prologue.h"

struct row {
	const struct api_table *table;
	const struct api_function *function;
};

struct planned {
	struct call_plan plan;
	uint32_t spec;
};

static unsigned first_two(const char *name)
{
	return (unsigned)(uint8_t)name[0] << 8 | (name[0] ? (uint8_t)name[1] : 0);
}

static void add_rows(struct planner *planner, const struct api_table *table)
{
	static const char *const variants[] = { "", "_ptsz", "_ptds" };

	for (size_t i = 0; i < table->count * ARRAY_SIZE(variants); i++) {
		const struct api_function *function = &table->functions[i / ARRAY_SIZE(variants)];
		char *symbol =
			xasprintf("%s%s", function->symbol, variants[i % ARRAY_SIZE(variants)]);
		struct row *row = map_obtain_text(&planner->rows, symbol, sizeof(*row), NULL);

		if (!function->major)
			*row = (struct row){ table, function };
		planner->first_bytes[first_two(symbol) / 8] |= 1 << first_two(symbol) % 8;
		free(symbol);
	}
}

void planner_init(struct planner *planner, const struct prober_setup *setup)
{
	planner->setup = setup;
	for (enum source_id source = 0; source < SOURCE_COUNT; source++) {
		for (size_t i = 0; i < SOURCE_TABLES && setup->sources[source].tables[i]; i++)
			add_rows(planner, setup->sources[source].tables[i]);
	}
}

void planner_free(struct planner *planner)
{
	map_clear(&planner->rows);
	map_clear(&planner->plans);
}

/* Builds of a library share a plan unless their structures differ. */
static const struct planned *plan_for(struct planner *planner, const struct row *row,
				      const struct api_library *library, bool stepped,
				      struct error *err)
{
	const uint64_t key[] = { (uintptr_t)row->function, (uint64_t)library->anchors[0],
				 (uint64_t)library->anchors[1], stepped };
	uint32_t spec = (uint32_t)map_count(&planner->plans);
	bool is_new;
	struct planned *planned =
		map_obtain(&planner->plans, key, sizeof(key), sizeof(*planned), &is_new);

	if (!is_new)
		return planned;
	error_set(err, 0, "more than %d kinds of call are in use", CALL_SPECS);
	if (spec == CALL_SPECS ||
	    plan_build(&planned->plan, planner->setup->sources[row->table->source].name, row->table,
		       row->function, library, err) < 0) {
		map_remove(&planner->plans, planned);
		return NULL;
	}
	planned->spec = spec;
	planned->plan.stepped = stepped;
	planned->plan.spec.brief_when_nested = planner->setup->brief_nested &&
					       row->function->group == GROUP_HOT &&
					       (row->table->flags & API_BRIEF_WHEN_NESTED);
	planner->setup->kernel->specs[spec] = planned->plan.spec;
	planner->by_spec[spec] = &planned->plan;
	return planned;
}

static const struct api_library *library_of(struct site_list *list, const struct api_table *table)
{
	struct table_library *entry;

	vec_for_each(known, &list->libraries) {
		if (known->table == table)
			return &known->library;
	}
	entry = vec_add(&list->libraries);
	*entry = (struct table_library){ table, { .anchors = { -1, -1 } } };
	if (table->inspect)
		table->inspect(list->binary, &entry->library);
	list->marks_gpu_job |= !!(table->flags & API_MARKS_GPU_JOB);
	return &entry->library;
}

const char *sites_version(const struct site_list *list, enum source_id source)
{
	vec_for_each(known, &list->libraries) {
		if (known->table->source == source)
			return known->library.version;
	}
	return "";
}

static bool place_site(const struct binary *binary, uint64_t address, bool exact,
		       unsigned read_arguments, struct site *site)
{
#if defined(__x86_64__)
	uint8_t code[PROLOGUE_BYTES];
	size_t size = binary_read(binary, address, code, sizeof(code));
	size_t skip = exact ? 0 : prologue_skip_x86(code, size);

	if (!exact && read_arguments && !is_emulated_x86(code + skip, size - skip))
		skip = prologue_skip_unread_x86(code, size, read_arguments);
	address += skip;
	/* An exact site is a nop, which is emulated too. */
	site->stepped = !exact && !is_emulated_x86(code + skip, size - skip);
#endif
	return binary_is_code(binary, address) && binary_offset_of(binary, address, &site->offset);
}

void site_add_note(struct site_list *list, enum source_id source, const char *state,
		   const char *detail)
{
	vec_for_each(note, &list->notes) {
		if (note->source == source)
			return;
	}
	*vec_add(&list->notes) = (struct site_note){ source, state, xstrdup(detail) };
}

static struct row row_for_version(const struct api_table *table,
				  const struct api_function *function, int major)
{
	for (const struct api_function *other = function + 1;
	     other < table->functions + table->count && other->major; other++) {
		if (other->major == major)
			return (struct row){ table, other };
	}
	return (struct row){ table, function };
}

void site_add_row(struct site_list *list, const struct api_table *table,
		  const struct api_function *function, uint64_t address)
{
	struct site site = { .source = table->source,
			     .group = function->group,
			     .flags = table->flags,
			     .is_row = true,
			     .on_return = function->end != END_NONE };
	const struct probed_source *source = &list->planner->setup->sources[table->source];
	const struct api_library *library = library_of(list, table);
	struct row row = row_for_version(table, function, library->major);
	const struct planned *planned;
	struct error err;
	bool is_new;

	/* Aliases, and a symbol that is in both tables, are one function. */
	map_obtain_id(&list->addresses, address, 0, &is_new);
	if (!is_new || library->forwards || !place_site(list->binary, address, false, 0, &site))
		return;
	planned = plan_for(list->planner, &row, library, site.stepped, &err);
	if (!planned) {
		site_add_note(list, table->source, STATE_FAILED, err.text);
		return;
	}
	if (source->hot == HOT_BRIEF && site.group == GROUP_HOT &&
	    !type_is(&planned->plan.type, source->brief_classes))
		return;
	site.cookie = planned->spec | (site.on_return ? 0 : COOKIE_ENTRY_ONLY);
	*vec_add(&list->sites) = site;
}

void site_add_custom(struct site_list *list, const struct custom_site *custom)
{
	struct site site = { .cookie = custom->cookie,
			     .source = custom->source,
			     .group = custom->group,
			     .on_return = custom->on_return,
			     .stands_alone = custom->stands_alone,
			     .program = { custom->multi, custom->single } };
	const struct api_table *table = list->planner->setup->sources[custom->source].tables[0];

	if (table) {
		site.flags = table->flags;
		library_of(list, table);
	}
	if (custom->semaphore &&
	    !binary_offset_of(list->binary, custom->semaphore, &site.semaphore))
		return;
	if (place_site(list->binary, custom->address, custom->exact, custom->read_arguments, &site))
		*vec_add(&list->sites) = site;
}

static void consider_symbol(void *context, const struct symbol *symbol)
{
	struct site_list *list = context;
	struct planner *planner = list->planner;
	unsigned start = first_two(symbol->name);
	const struct row *row;

	planner->setup->symbol(planner->setup->context, list->binary, symbol);
	if (!symbol->function || !symbol->defined ||
	    !(planner->first_bytes[start / 8] >> start % 8 & 1))
		return;
	row = map_find_text(&planner->rows, symbol->name);
	if (row)
		site_add_row(list, row->table, row->function, symbol->address);
}

void sites_find(struct planner *planner, struct binary *binary, struct site_list *list)
{
	*list = (struct site_list){ .planner = planner, .binary = binary };
	binary_each_symbol(binary, consider_symbol, list);
	planner->setup->find_sites(planner->setup->context, binary, list);
	map_clear(&list->addresses);
	list->binary = NULL;
}

void sites_free(struct site_list *list)
{
	vec_for_each(note, &list->notes)
		free(note->detail);
	vec_free(&list->notes);
	vec_free(&list->sites);
	vec_free(&list->libraries);
}
