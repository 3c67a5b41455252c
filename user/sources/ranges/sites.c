#include "sources/ranges/sites.h"

#include <bpf/bpf.h>
#include <fnmatch.h>

#include "base/text.h"
#include "sources/ranges/nvtx_reentry.h"
#include "target/exits.h"
#include "target/usdt.h"

#define MAX_SYMBOL 1024
#define NVTX_STUB_SUFFIX "_impl_init_v3"
#define MAX_PARTS 4
#define ARGUMENT_REGISTERS 6
#define MAX_MATCHES 4096 /* unoptimised code has a copy of NVTX in every translation unit */

void range_sites_want(struct range_sites *sites, const struct range_table *table)
{
	for (size_t i = 0; i < table->count; i++)
		vec_add(&sites->families)->family = &table->families[i];
}

void range_sites_free(struct range_sites *sites)
{
	vec_free(&sites->families);
	map_clear(&sites->specs);
	map_clear(&sites->nvtx_stubs);
	vec_free(&sites->matches);
}

/* Matches the name without the suffixes that compilers add after a dot. */
static bool matches(const char *pattern, const char *name)
{
	char stem[MAX_SYMBOL];

	for (size_t i = 0; pattern[i] && pattern[i] != '*'; i++) {
		if (pattern[i] != name[i])
			return false;
	}
	text_copy(stem, MIN(strcspn(name, ".") + 1, sizeof(stem)), name);
	return fnmatch(pattern, stem, 0) == 0;
}

static void add_match(struct range_sites *sites, struct range_match match)
{
	vec_for_each(known, &sites->matches) {
		if (known->row == match.row && known->address == match.address)
			return;
	}
	if (sites->matches.count < MAX_MATCHES)
		*vec_add(&sites->matches) = match;
}

static void match_family(struct range_sites *sites, struct watched_family *watched,
			 const struct symbol *symbol, bool is_whole)
{
	const struct range_family *family = watched->family;
	const char *name = symbol->name;

	watched->is_held |= family->sentinel && matches(family->sentinel, name);
	watched->is_dormant |= family->dormant && matches(family->dormant, name);
	for (size_t i = 0; is_whole && i < family->row_count; i++) {
		if (matches(family->rows[i].symbol, name))
			add_match(sites, (struct range_match){ watched, &family->rows[i],
							       symbol->address, symbol->size,
							       strstr(name, ".cold") != NULL });
	}
}

void range_sites_symbol(struct range_sites *sites, const struct symbol *symbol)
{
	const char *name = symbol->name;
	bool is_whole;

	if (!symbol->defined)
		return;
	if (text_starts_with(name, "nvtx") && text_ends_with(name, NVTX_STUB_SUFFIX))
		*(struct code_span *)map_obtain(&sites->nvtx_stubs, name,
						strlen(name) - strlen(NVTX_STUB_SUFFIX),
						sizeof(struct code_span), NULL) =
			(struct code_span){ symbol->address, symbol->size };
	/* Such a copy is only part of the function, or has lost some of its parameters. */
	is_whole = symbol->function && !strstr(name, ".part") && !strstr(name, ".constprop");
	vec_for_each(watched, &sites->families)
		match_family(sites, watched, symbol, is_whole);
}

struct usdt_search {
	struct range_sites *sites;
	const struct watched_family *watched;
};

static void match_usdt(void *context, const struct usdt_point *point)
{
	struct range_operand argument = {
		point->has_argument, point->in_memory, point->place, { point->offset }
	};
	const struct usdt_search *search = context;
	const struct range_family *family = search->watched->family;
	char *name = xasprintf("%s:%s", point->provider, point->name);

	for (size_t i = 0; i < family->row_count; i++) {
		if (family->rows[i].usdt && strcmp(family->rows[i].symbol, name) == 0)
			add_match(search->sites,
				  (struct range_match){ search->watched, &family->rows[i],
							point->address, .argument = argument,
							.semaphore = point->semaphore });
	}
	free(name);
}

static bool has_usdt_rows(const struct range_family *family)
{
	for (size_t i = 0; i < family->row_count; i++) {
		if (family->rows[i].usdt)
			return true;
	}
	return false;
}

static struct range_spec spec_of(const struct range_sites *sites, const struct binary *binary,
				 const struct range_match *match)
{
	const struct code_span *stub = map_find_text(&sites->nvtx_stubs, match->row->symbol);
	const struct range_row *row = match->row;
	const struct range_family *family = match->watched->family;
	struct range_spec spec = { family->source,
				   match->watched - sites->families.items,
				   row->role,
				   row->text_kind,
				   family->stacked,
				   family->process_wide,
				   family->stack_wishes,
				   row->failed };

	memcpy(spec.operands, row->operands, sizeof(spec.operands));
	if (row->usdt)
		spec.operands[RANGE_FIRST] = match->argument;
	if (text_starts_with(row->symbol, "nvtx"))
		spec.reentry = nvtx_reentry_of(binary, match->address,
					       stub ? *stub : (struct code_span){ 0 });
	return spec;
}

/* Returns false if there is no room for another. */
static bool find_spec(struct range_sites *sites, struct range_spec spec, uint32_t *index)
{
	uint32_t *known = map_find(&sites->specs, &spec, sizeof(spec));

	*index = known ? *known : map_count(&sites->specs);
	if (known)
		return true;
	if (bpf_map_update_elem(sites->specs_fd, index, &spec, BPF_ANY) != 0)
		return false;
	*(uint32_t *)map_obtain(&sites->specs, &spec, sizeof(spec), sizeof(*index), NULL) = *index;
	return true;
}

/* One way to watch one family in one file. */
struct plan {
	VEC(struct custom_site) ends, others;
	bool has[RANGE_PHASE + 1];
};

static bool find_exits(const struct range_sites *sites, const struct binary *binary,
		       const struct range_match *match, struct exits *exits)
{
	struct code_span parts[MAX_PARTS] = { { match->address, match->size } };
	size_t count = 1;

	vec_for_each(other, &sites->matches) {
		if (other->row == match->row && other->cold && count < MAX_PARTS)
			parts[count++] = (struct code_span){ other->address, other->size };
	}
	return exits_find(binary, parts, count, exits);
}

/* In a family of several functions, one may have exits that cannot be found. */
static bool has_unknown_end(const struct range_sites *sites, const struct binary *binary,
			    const struct range_match *begin)
{
	struct exits exits = { 0 };
	bool unknown = false;

	vec_for_each(end, &sites->matches) {
		if (end->watched == begin->watched && end->address == begin->address &&
		    end->row->at_exits)
			unknown = !find_exits(sites, binary, end, &exits);
		vec_free(&exits.addresses);
	}
	return unknown;
}

static uint8_t arguments_read(const struct range_spec *spec)
{
	uint8_t read = 0;

	for (int argument = 0; argument < ARGUMENT_REGISTERS; argument++) {
		for (size_t i = 0; i < RANGE_OPERANDS; i++)
			read |= (spec->operands[i].used &&
				 spec->operands[i].place == PLACE(argument))
				<< argument;
	}
	return read;
}

static void plan_match(struct range_sites *sites, const struct binary *binary,
		       const struct range_match *match, struct plan *plan)
{
	const struct range_row *row = match->row;
	const struct range_family *family = match->watched->family;
	struct range_spec spec = spec_of(sites, binary, match);
	struct custom_site site = { .source = family->source,
				    .group = family->group,
				    .semaphore = match->semaphore,
				    .exact = row->usdt || row->at_exits || spec.reentry.pointer,
				    .multi = sites->multi,
				    .single = sites->single };
	struct exits places = { 0 };
	uint64_t place = match->address;

	if (row->fit && !row->fit(binary, (struct code_span){ match->address, match->size },
				  spec.operands, &place))
		return;
	if (!find_spec(sites, spec, &site.cookie))
		return;
	site.read_arguments = arguments_read(&spec);
	if (row->role == RANGE_BEGIN && has_unknown_end(sites, binary, match))
		return;
	if (!row->at_exits)
		*vec_add(&places.addresses) = place;
	else if (!find_exits(sites, binary, match, &places))
		return;
	plan->has[row->role] = true;
	vec_for_each(address, &places.addresses) {
		site.address = *address;
		if (row->role == RANGE_END)
			*vec_add(&plan->ends) = site;
		else
			*vec_add(&plan->others) = site;
	}
	vec_free(&places.addresses);
}

static bool add_choice(struct range_sites *sites, const struct binary *binary,
		       const struct watched_family *watched, unsigned choice,
		       struct site_list *list)
{
	const char *file = path_basename(binary_path(binary));
	struct plan plan = { 0 };
	bool whole;

	vec_for_each(match, &sites->matches) {
		const struct range_row *row = match->row;

		if (match->watched == watched && row->choice == choice && !match->cold &&
		    (!row->file || fnmatch(row->file, file, 0) == 0))
			plan_match(sites, binary, match, &plan);
	}
	whole = (plan.has[RANGE_BEGIN] && plan.has[RANGE_END]) || plan.has[RANGE_POINT] ||
		plan.has[RANGE_PHASE];
	/* Ends go live first, or a range could begin while its end is still unprobed. */
	for (size_t i = 0; whole && i < plan.ends.count; i++)
		site_add_custom(list, &plan.ends.items[i]);
	for (size_t i = 0; whole && i < plan.others.count; i++)
		site_add_custom(list, &plan.others.items[i]);
	vec_free(&plan.ends);
	vec_free(&plan.others);
	return whole;
}

static void add_family(struct range_sites *sites, struct binary *binary,
		       const struct watched_family *watched, struct site_list *list)
{
	const struct range_family *family = watched->family;
	bool internal = family->often_internal && !watched->is_dormant &&
			text_starts_with(path_basename(binary_path(binary)), "lib");

	if (watched->is_held && has_usdt_rows(family))
		usdt_each(binary, match_usdt, &(struct usdt_search){ sites, watched });
	for (unsigned choice = 0; !watched->is_dormant && choice < RANGE_CHOICES; choice++) {
		if (add_choice(sites, binary, watched, choice, list))
			return;
	}
	if (watched->is_held)
		site_add_note(list, family->source, internal ? STATE_ABSENT : STATE_STRIPPED,
			      watched->is_dormant ? family->dormant_reason : family->missing);
}

void range_sites_add(struct range_sites *sites, struct binary *binary, struct site_list *list)
{
	vec_for_each(watched, &sites->families) {
		add_family(sites, binary, watched, list);
		watched->is_held = watched->is_dormant = false;
	}
	sites->matches.count = 0;
	map_clear(&sites->nvtx_stubs);
}
