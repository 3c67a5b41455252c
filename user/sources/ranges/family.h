/*
 * What a source says of its ranges, as tables. A family is one kind of range; a row is a function
 * at which one of them begins or ends. Tables are constant, and their functions run on the event
 * thread.
 */
#pragma once

#include "capture/module.h"
#include "ranges/range_records.h"
#include "target/decode.h"
#include "trace/step_finder.h"

#define RANGE_CHOICES 3

struct range_row {
	const char *symbol; /* a pattern for fnmatch() */
	enum range_role role;
	struct range_operand operands[RANGE_OPERANDS];
	enum range_text text_kind;
	bool at_exits; /* on the function's own return instructions */
	bool failed;
	bool usdt;	  /* `symbol` is provider:name, and its argument is the first value */
	uint8_t choice;	  /* of a family's rows, those of the lowest choice that a file has are used
			   */
	const char *file; /* a pattern for the file's name, if it matters */
	/* Optional, on the prober's thread: fits operands and place to one file's function, or
	 * fails. */
	bool (*fit)(const struct binary *binary, struct code_span function,
		    struct range_operand *operands, uint64_t *place);
};

/* The group of a range that is a collective. */
struct range_group {
	int64_t number;	    /* in this process, in order of first use */
	int32_t rank, size; /* a size of 0 is unknown */
	uint64_t id;	    /* equal on all members; 0 if unknown */
	struct group_names names;
};

/* A range as user space knows it between its edges. */
struct range {
	const struct range_family *family;
	struct traced_thread *thread; /* that began it */
	int64_t start;
	uint64_t values[2];
	char *label; /* or NULL */
	enum step_part part;
	struct range_group group;
	bool failed, end_guessed;
	int64_t missed_at; /* when it was found that BPF has seen its end, or 0 */
};

struct range_family {
	enum source_id source;
	enum type_id type;
	enum probe_group group;
	const struct range_row *rows;
	size_t row_count;

	bool stacked, process_wide;
	bool is_point;
	bool unlabelled; /* its rows' text is for BPF alone */
	uint8_t stack_wishes;
	int64_t shortest; /* anything briefer is only the cost of the probes */

	enum step_part part;
	const enum type_id
		*types_by_part; /* if so, the label decides the part, and that the type */
	enum type_id step_type; /* of the steps that --step-range may make of it, if any */
	const char *step_label; /* if so, ranges with this label are steps, and no other is kept */

	const char *sentinel; /* a symbol of every file in which the family's code is */
	const char *missing;  /* what to say of such a file that lacks the functions */
	bool often_internal; /* libraries hold it for their own use, which is no cause for a warning
			      */
	/* A symbol of a file in which the rows are never reached, and why they are not. */
	const char *dormant, *dormant_reason;

	/* Optional: sets the fields other than FIELD_NAME, which is the label. */
	void (*describe)(struct event *event, const struct range *range);
	/* For RANGE_DETAIL rows. `groups` is the process's own map, empty at first. */
	void (*join)(struct capture *capture, struct map *groups, struct range *range,
		     const struct range_record *detail);
};

#define RANGE_ROWS(array) (array), ARRAY_SIZE(array)

struct range_table {
	const struct range_family *families;
	size_t count;
};

/* clang-format off */
#if defined(__x86_64__)
#define PLACE(n) (8 * ((n) == 0 ? 14 : (n) == 1 ? 13 : (n) == 2 ? 12 : (n) == 3 ? 11 : (n) == 4 ? 9 : 8))
#define STACK_PLACE (8 * 19)
#else
#define PLACE(n) (8 * (n))
#define STACK_PLACE (8 * 31)
#endif

/* Argument n, counted from 0; or what it leads to, with an offset before and after each load. */
#define ARG(n)          { 1, 0, PLACE(n) }
#define ARG_AT(n, ...)  { 1, sizeof((int[]){ __VA_ARGS__ }) / sizeof(int) - 1, PLACE(n), { __VA_ARGS__ } }
#define FIXED(value) { 1, 0, RANGE_NO_PLACE, { value } }
#define FRAME           { 1, 0, STACK_PLACE }
/* clang-format on */

/* For `describe`: a flag that is not set is left out. */
static inline void event_flag_if(struct event *event, enum field_id field, bool flag)
{
	if (flag)
		event_set_number(event, field, true);
}
