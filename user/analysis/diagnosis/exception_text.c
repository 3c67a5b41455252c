/* Exceptions in words. */
#include "analysis/diagnosis/deaths.h"

#define LONGEST_IN_SUMMARY 200

static int64_t role_of(const struct event *exception)
{
	return event_int(exception, FIELD_ROLE, EXCEPTION_UNCAUGHT);
}

/* One that was merely being handled may have nothing to do with it, and nor may what led to that.
 */
const struct event *exception_origin(const exception_chain *chain)
{
	const struct event *origin = *chain->items;

	for (size_t i = 1; i < chain->count && role_of(chain->items[i]) != EXCEPTION_CONTEXT; i++)
		origin = chain->items[i]->stack ? chain->items[i] : origin;
	return origin;
}

static const char *say_one(struct report *report, const struct event *exception)
{
	const char *message = event_label(exception, FIELD_MESSAGE);
	const char *where = say_short(report, say_site(report, exception->stack));
	size_t line, length;

	message += strspn(message, " \t\n");
	length = MIN(line = strcspn(message, "\n"), LONGEST_IN_SUMMARY);
	while (length < line && length && (message[length] & 0xc0) == 0x80)
		length--;
	return say(report, "%s%s%.*s%s%s%s", event_label(exception, FIELD_TYPE), length ? ": " : "",
		   (int)length, message, length < line ? "..." : "", *where ? ", in " : "", where);
}

/* The text of one that was passed on is a part of its carrier's message. */
static bool only_carries(const exception_chain *chain, size_t index)
{
	return index + 1 < chain->count && role_of(chain->items[index + 1]) == EXCEPTION_PASSED_ON;
}

const char *say_exceptions(struct report *report, const exception_chain *chain)
{
	const struct event *first = *chain->items, *origin = exception_origin(chain);

	if (role_of(origin) == EXCEPTION_PASSED_ON)
		return say(report, "%s, passed on from another process", say_one(report, origin));
	if (origin != first)
		return say(report, "%s, caused by %s", say_one(report, first),
			   say_one(report, origin));
	if (chain->count > 1 && role_of(chain->items[1]) == EXCEPTION_CONTEXT)
		return say(report, "%s, while handling %s", say_one(report, first),
			   say_one(report, chain->items[1]));
	return say_one(report, first);
}

void add_exception_facts(struct report *report, struct finding *finding,
			 const exception_chain *chain)
{
	const struct event *origin = exception_origin(chain);
	const struct event *shown = role_of(origin) == EXCEPTION_PASSED_ON ? origin : *chain->items;

	fact_text(report, finding, "exception", event_label(shown, FIELD_TYPE));
	fact_lines(report, finding, "message", event_label(shown, FIELD_MESSAGE));
	if (origin != *chain->items)
		fact_text(report, finding, "raised_again_at",
			  say_site(report, (*chain->items)->stack));
	for (size_t i = 1; i < chain->count; i++) {
		if (chain->items[i] != shown && !only_carries(chain, i))
			fact_item(report, finding, "causes",
				  say(report, "%s%s",
				      role_of(chain->items[i]) == EXCEPTION_CONTEXT
					      ? "while handling "
					      : "",
				      say_one(report, chain->items[i])));
	}
}
