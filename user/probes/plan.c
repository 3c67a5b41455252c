#include "probes/plan.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "probes/abi.h"

#define WORD 8
#define NOWHERE (-1)

/* Where a value is among the record's words, and which fetches must succeed for it to be there. */
struct place {
	int32_t at;
	uint8_t fetches;
};

struct builder {
	struct call_plan *plan;
	struct place places[API_MAX_PARAMS];
	uint32_t next_word;
	bool overflow;
};

_Static_assert(FIELD_GRID_Z == FIELD_GRID_X + 2 && FIELD_BLOCK_Z == FIELD_BLOCK_X + 2,
	       "a dim3's fields follow each other");

static const struct {
	uint64_t classes;
	uint8_t wishes;
} stack_wishes[] = {
	{ CLASS_SYNC | CLASS_COPY | CLASS_FREE, STACK_IF_SLOW_SYNC },
	{ CLASS_ALLOC | CLASS_OUT_OF_MEMORY, STACK_IF_ALLOC },
	{ CLASS_COLLECTIVE | CLASS_P2P, STACK_IF_COLLECTIVE },
};

static bool is_c_parameter(const struct api_param *param)
{
	return param->role >= PARAM_INTEGER && param->role <= PARAM_TEXT;
}

static bool is_member(const struct api_param *param)
{
	return param->role == PARAM_MEMBER || param->role == PARAM_OUT;
}

static size_t param_count(const struct api_function *function)
{
	size_t count = 0;

	while (count < API_MAX_PARAMS && function->params[count].role != PARAM_END)
		count++;
	return count;
}

/* Has BPF copy `size` bytes at words[from] + offset, by growing the last fetch if it is near. */
static struct place fetch(struct builder *builder, uint8_t from, int32_t offset, uint32_t size)
{
	struct call_spec *spec = &builder->plan->spec;
	struct call_fetch *last = spec->fetch_count > spec->entry_fetches
					  ? &spec->fetches[spec->fetch_count - 1]
					  : NULL;

	if (!last || last->from != from || offset < last->offset ||
	    offset - last->offset + size > CALL_FETCH_SIZE) {
		if (spec->fetch_count == CALL_FETCHES) {
			builder->overflow = true;
			return (struct place){ NOWHERE };
		}
		last = &spec->fetches[spec->fetch_count++];
		*last = (struct call_fetch){ offset & ~(WORD - 1), from, builder->next_word };
	}
	last->size = MAX(last->size, offset - last->offset + size);
	builder->next_word = last->to + (last->size + WORD - 1) / WORD;
	return (struct place){ last->to * WORD + offset - last->offset,
			       1 << (spec->fetch_count - 1) };
}

/* Successive fetches fill successive words. */
static struct place fetch_whole(struct builder *builder, uint8_t from, int32_t offset,
				uint32_t size)
{
	struct place place = fetch(builder, from, offset, MIN(size, CALL_FETCH_SIZE));

	for (uint32_t done = CALL_FETCH_SIZE; done < size; done += CALL_FETCH_SIZE)
		place.fetches |= fetch(builder, from, offset + (int32_t)done,
				       MIN(size - done, CALL_FETCH_SIZE))
					 .fetches;
	return place;
}

static struct place locate(struct builder *builder, struct abi_place where, uint32_t size)
{
	if (where.on_stack)
		return fetch_whole(builder, WORD_STACK_POINTER, (int32_t)where.offset, size);
	return (struct place){ (int32_t)where.offset };
}

static bool is_needed(const struct api_function *function, size_t index, uint8_t position)
{
	const struct api_param *params = function->params;

	if (params[index].field || (index + 1 < API_MAX_PARAMS && is_member(&params[index + 1])))
		return true;
	for (size_t i = 0; i < API_MAX_PARAMS; i++) {
		if (params[i].keys[0] == position || params[i].keys[1] == position)
			return true;
	}
	return false;
}

static void place_parameters(struct builder *builder, size_t count)
{
	const struct api_function *function = builder->plan->function;
	struct abi_cursor cursor = { 0 };
	uint8_t position = 0;

	for (size_t i = 0; i < count; i++) {
		builder->places[i].at = NOWHERE;
		if (function->params[i].role == PARAM_CALLER)
			builder->places[i] = locate(builder, abi_return_address(ABI_NATIVE), WORD);
	}
	for (size_t i = 0; i < count; i++) {
		const struct api_param *param = &function->params[i];
		struct abi_place where;

		if (!is_c_parameter(param))
			continue;
		where = abi_next(ABI_NATIVE, &cursor, param);
		if (!is_needed(function, i, ++position))
			continue;
		if (param->role == PARAM_BLOCK && ABI_NATIVE == ABI_ARM64)
			builder->places[i] = fetch_whole(
				builder, locate(builder, where, WORD).at / WORD, 0, param->size);
		else
			builder->places[i] =
				locate(builder, where,
				       param->role == PARAM_DIM3 ? 3 * param->size : param->size);
	}
}

/* Places the members that are read on entry, or those that are read on return. */
static void place_members(struct builder *builder, size_t count, bool on_return)
{
	const struct call_plan *plan = builder->plan;
	struct place base = { NOWHERE };

	for (size_t i = 0; i < count; i++) {
		const struct api_param *param = &plan->function->params[i];
		int32_t anchor = param->anchor ? plan->library.anchors[param->anchor - 1] : 0;
		struct place *place = &builder->places[i];

		if (is_member(param) && (param->role == PARAM_OUT) == on_return &&
		    base.at != NOWHERE && anchor >= 0) {
			*place = fetch_whole(builder, base.at / WORD, anchor + param->offset,
					     param->size);
			place->fetches |= base.fetches;
		}
		if (param->role == PARAM_RESULT)
			base = (struct place){ WORD_RESULT * WORD };
		else if (is_c_parameter(param) || param->follow)
			base = *place;
	}
}

static uint8_t word_of_parameter(const struct builder *builder, uint8_t position)
{
	for (size_t i = 0; position && i < API_MAX_PARAMS; i++) {
		if (is_c_parameter(&builder->plan->function->params[i]) && --position == 0)
			return builder->places[i].at / WORD;
	}
	return WORD_NONE;
}

static void place_specials(struct builder *builder, size_t count)
{
	struct call_spec *spec = &builder->plan->spec;

	for (size_t i = 0; i < count; i++) {
		const struct api_param *param = &builder->plan->function->params[i];
		struct place *place = &builder->places[i];

		if (param->type == VALUE_TEXT && place->at != NOWHERE)
			spec->text_word = place->at / WORD;
		if (param->role != PARAM_SEQUENCE)
			continue;
		spec->sequence_word = builder->next_word++;
		spec->sequence_tag = param->offset;
		spec->sequence_keys[0] = word_of_parameter(builder, param->keys[0]);
		spec->sequence_keys[1] = word_of_parameter(builder, param->keys[1]);
		place->at = spec->sequence_word * WORD;
	}
}

static void add_slot(struct builder *builder, const struct api_param *param, int field,
		     struct plan_slot slot)
{
	struct call_plan *plan = builder->plan;
	int value = plan_field(plan, field);

	slot.multiplies = value >= 0;
	if (value < 0 && plan->value_count == EVENT_MAX_FIELDS) {
		builder->overflow = true;
		return;
	}
	if (value < 0) {
		value = (int)plan->value_count++;
		plan->places[field] = (uint8_t)plan->value_count;
		if (field < FIELD_IDS)
			plan->fields[plan->type.field_count++] =
				(struct field)FIELD(field, param->type, param->names);
	}
	slot.value = value;
	slot.is_signed = param->type == VALUE_INT || param->type == VALUE_ENUM;
	plan->slots[plan->slot_count++] = slot;
	if (slot.kind == SLOT_WORDS || slot.kind == SLOT_TEXT)
		plan->spec.word_count =
			MAX(plan->spec.word_count, (slot.at + slot.size + WORD - 1) / WORD);
}

static void add_param(struct builder *builder, const struct api_param *param, struct place place)
{
	struct plan_slot slot = {
		.kind = place.at == NOWHERE	    ? SLOT_ABSENT
			: param->type == VALUE_TEXT ? SLOT_TEXT
						    : SLOT_WORDS,
		.size = param->size,
		.fetches = place.fetches,
		.needs_success = param->role == PARAM_OUT || param->role == PARAM_RESULT,
		.at = place.at,
	};

	slot.needs_return = slot.needs_success;
	if (param->role == PARAM_RESULT)
		slot.kind = SLOT_RESULT;
	if (param->role == PARAM_CONSTANT) {
		slot.kind = SLOT_CONSTANT;
		slot.at = param->offset;
	}
	for (int axis = 0; axis < (param->role == PARAM_DIM3 ? 3 : 1); axis++, slot.at += slot.size)
		add_slot(builder, param, param->field + axis, slot);
}

static void add_fields(struct builder *builder, size_t count)
{
	struct call_plan *plan = builder->plan;
	const struct api_function *function = plan->function;
	const struct enum_name *results = plan->table->results;
	struct plan_slot result = { .kind = SLOT_RESULT,
				    .size = function->end == END_RETURN ? 4 : WORD,
				    .needs_return = true };

	if (function->end == END_RETURN)
		add_slot(builder,
			 &(struct api_param){ .type = results ? VALUE_ENUM : VALUE_INT,
					      .names = results },
			 FIELD_RET, result);
	else if (function->end == END_POINTER)
		add_slot(builder, &(struct api_param){ .type = VALUE_HEX }, FIELD_RET, result);
	for (int is_private = 0; is_private <= 1; is_private++) {
		for (size_t i = 0; i < count; i++) {
			int field = function->params[i].field;

			if (field && (field >= FIELD_IDS) == is_private)
				add_param(builder, &function->params[i], builder->places[i]);
		}
	}
}

static void name_type(struct call_plan *plan, const char *source)
{
	const struct api_function *function = plan->function;
	size_t length;

	text_copy(plan->name, sizeof(plan->name),
		  function->name ? function->name : function->symbol);
	length = strlen(plan->name);
	if (length > 3 && text_starts_with(plan->name + length - 3, "_v") &&
	    isdigit((unsigned char)plan->name[length - 1]))
		plan->name[length - 3] = '\0';
	plan->type = (struct event_type){ KIND_CALL, plan->name, source, function->category,
					  plan->fields };
}

static uint8_t wishes_of(const struct call_plan *plan)
{
	uint8_t wishes = plan->function->end == END_RETURN && !type_is(&plan->type, CLASS_POLL)
				 ? STACK_IF_FAILED
				 : 0;

	for (size_t i = 0; i < ARRAY_SIZE(stack_wishes); i++) {
		if (type_is(&plan->type, stack_wishes[i].classes))
			wishes |= stack_wishes[i].wishes;
	}
	return wishes;
}

int plan_build(struct call_plan *plan, const char *source, const struct api_table *table,
	       const struct api_function *function, const struct api_library *library,
	       struct error *err)
{
	struct builder builder = { .plan = plan, .next_word = CALL_REGISTERS };
	size_t count = param_count(function);

	*plan = (struct call_plan){ .table = table, .function = function, .library = *library };
	plan->spec = (struct call_spec){
		.source = table->source,
		.text_word = WORD_NONE,
		.sequence_word = WORD_NONE,
		.transparent = !!(table->flags & API_TRANSPARENT),
	};
	name_type(plan, source);
	place_parameters(&builder, count);
	place_members(&builder, count, false);
	plan->spec.entry_fetches = plan->spec.fetch_count;
	place_members(&builder, count, true);
	place_specials(&builder, count);
	add_fields(&builder, count);
	event_type_bind(&plan->type);
	plan->spec.stack_wishes = wishes_of(plan);
	if (builder.overflow || builder.next_word > CALL_WORDS)
		return error_set(err, E2BIG, "%s has more arguments than a record holds",
				 function->symbol);
	return 0;
}

static bool plan_succeeded(const struct call_plan *plan, uint64_t result)
{
	if (plan->function->end == END_POINTER)
		return result != 0;
	return plan->function->end != END_RETURN || (uint32_t)result == 0;
}

static uint64_t narrow(uint64_t word, const struct plan_slot *slot)
{
	unsigned spare = 64 - 8 * slot->size;

	return slot->is_signed ? (uint64_t)((int64_t)(word << spare) >> spare)
			       : word << spare >> spare;
}

void plan_decode(const struct call_plan *plan, const struct call_record *record, const char *text,
		 struct event *event)
{
	bool returned = !(record->head.flags & (RECORD_OPEN | RECORD_END_UNKNOWN));
	bool succeeded = returned && plan_succeeded(plan, record->result);

	event->type = &plan->type;
	event->absent = 0;
	for (const struct plan_slot *slot = plan->slots; slot < plan->slots + plan->slot_count;
	     slot++) {
		union value *value = &event->values[slot->value];
		uint64_t word = (uint64_t)slot->at;

		if (slot->kind == SLOT_ABSENT || (slot->kind == SLOT_TEXT && !text) ||
		    (record->failed_fetches & slot->fetches) || (slot->needs_return && !returned) ||
		    (slot->needs_success && !succeeded)) {
			event->absent |= 1U << slot->value;
			value->u = 0;
			continue;
		}
		if (slot->kind == SLOT_TEXT) {
			value->text = text;
			continue;
		}
		if (slot->size > WORD) {
			value->u =
				hash_bytes(&record->words[(uint32_t)slot->at / WORD], slot->size);
			continue;
		}
		if (slot->kind == SLOT_RESULT)
			word = record->result;
		else if (slot->kind == SLOT_WORDS)
			word = record->words[(uint32_t)slot->at / WORD] >>
			       (uint32_t)slot->at % WORD * 8;
		word = narrow(word, slot);
		value->u = slot->multiplies ? value->u * word : word;
	}
}
