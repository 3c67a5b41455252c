#include "analysis/omissions.h"

#include "base/text.h"

#define DESCRIBED_LACKS 4

static const struct lacking_state {
	const char *state, *meaning;
} lacking_states[] = {
	{ STATE_FAILED, "was not traced" },
	{ STATE_SAMPLED, "was only sampled" },
	{ STATE_PAUSED, "was not traced for a time" },
	{ STATE_STRIPPED, "was stripped of symbols" },
	{ STATE_CUT, "ends early" },
	{ STATE_ENTRY_ONLY, "was traced without durations or results" },
};

static struct coverage_entry *obtain_like(struct omissions *omissions, struct map *entries,
					  const struct coverage_entry *like)
{
	const char *key[] = { like->source, like->path, like->state, like->detail };
	struct coverage_entry *entry;
	bool added;

	if (map_count(entries) >= OMISSIONS_LIMIT) {
		key[1] = "(others)";
		key[3] = "";
	}
	if (map_count(entries) >= 2 * OMISSIONS_LIMIT)
		key[0] = key[2] = "";
	for (size_t i = 0; i < ARRAY_SIZE(key); i++)
		key[i] = map_intern(&omissions->texts, key[i]);
	entry = map_obtain(entries, key, sizeof(key), sizeof(*entry), &added);
	if (added)
		*entry = (struct coverage_entry){ key[0],
						  key[1],
						  key[2],
						  key[3],
						  .functions = -1,
						  .start = like->start,
						  .end = like->start };
	return entry;
}

static struct coverage_entry *obtain_entry(struct omissions *omissions, struct map *entries,
					   const struct event *event, enum field_id state)
{
	const struct coverage_entry like = { event_label(event, FIELD_SOURCE),
					     event_label(event, FIELD_PATH),
					     event_label(event, state),
					     event_label(event, FIELD_DETAIL), .start = event->ts };

	return obtain_like(omissions, entries, &like);
}

/* Under a budget each group of a file's probes has intervals of its own. */
static void count_functions(struct coverage_entry *entry, const struct event *event)
{
	int64_t functions = event_int(event, FIELD_FUNCTIONS, -1), *most;
	const char *group = event_label(event, FIELD_GROUP);

	if (*group && functions > 0 && functions <= INT32_MAX &&
	    map_count(&entry->groups) < OMISSIONS_LIMIT) {
		most = map_obtain_text(&entry->groups, group, sizeof(*most), NULL);
		*most = MAX(*most, functions);
		functions = 0;
		map_for_each(most, &entry->groups)
			functions += *most;
	}
	entry->functions = MAX(entry->functions, functions);
}

static void add_interval(struct coverage_entry *entry, const struct event *event)
{
	const struct process *process = event->thread ? event->thread->process : NULL;

	count_functions(entry, event);
	entry->intervals++;
	entry->start = MIN(entry->start, event->ts);
	entry->end = MAX(entry->end, event_end(event));
	entry->longest = MAX(entry->longest, event->dur);
	entry->total += (uint64_t)event->dur;
	entry->whole_capture |= !process;
	if (process) {
		const uint64_t key[] = { process->capture->index, (uint64_t)process->pid,
					 process->start_time };
		bool added;

		(void)map_obtain(&entry->lives, key, sizeof(key), 0, &added);
		if (added)
			spans_add(&entry->pids, process->pid, process->pid);
	}
}

static void add_loss(struct omissions *omissions, const struct event *event)
{
	uint64_t count = (uint64_t)event_int(event, FIELD_COUNT, 0);
	const char *source = event_label(event, FIELD_SOURCE);

	if (!*source || map_count(&omissions->lost_by_source) >= OMISSIONS_LIMIT)
		source = "unknown";
	omissions->lost += count;
	*(uint64_t *)map_obtain_text(&omissions->lost_by_source, source, sizeof(count), NULL) +=
		count;
}

void omissions_add(struct omissions *omissions, const struct event *event)
{
	if (event->type->kind == KIND_COVERAGE)
		add_interval(obtain_entry(omissions, &omissions->coverage, event, FIELD_STATE),
			     event);
	else if (event_is(event, CLASS_LOST))
		add_loss(omissions, event);
	else if (event->type->id == TYPE_FILTERED)
		omissions->filtered += (uint64_t)event_int(event, FIELD_COUNT, 0);
	else if (event->type->kind == KIND_GAP)
		add_interval(obtain_entry(omissions, &omissions->unprobed, event, FIELD_REASON),
			     event);
}

void omissions_forget_processes(struct omissions *omissions)
{
	struct map *kinds[] = { &omissions->coverage, &omissions->unprobed };
	struct coverage_entry *entry;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		map_for_each(entry, kinds[i]) {
			map_clear(&entry->lives);
			vec_free(&entry->pids);
		}
	}
}

static void merge_entries(struct omissions *omissions, struct map *entries, const struct map *from)
{
	const struct coverage_entry *other;

	map_for_each(other, from) {
		struct coverage_entry *entry = obtain_like(omissions, entries, other);

		entry->functions = MAX(entry->functions, other->functions);
		entry->intervals += other->intervals;
		entry->start = MIN(entry->start, other->start);
		entry->end = MAX(entry->end, other->end);
		entry->longest = MAX(entry->longest, other->longest);
		entry->total += other->total;
		entry->whole_capture |= other->whole_capture;
	}
}

void omissions_merge(struct omissions *omissions, const struct omissions *from)
{
	const uint64_t *count;

	omissions->lost += from->lost;
	omissions->filtered += from->filtered;
	map_for_each(count, &from->lost_by_source)
		*(uint64_t *)map_obtain_text(&omissions->lost_by_source, map_key(count),
					     sizeof(*count), NULL) += *count;
	merge_entries(omissions, &omissions->coverage, &from->coverage);
	merge_entries(omissions, &omissions->unprobed, &from->unprobed);
}

static const char *lack_of(const struct coverage_entry *entry)
{
	for (size_t i = 0; i < ARRAY_SIZE(lacking_states); i++) {
		if (strcmp(entry->state, lacking_states[i].state) == 0)
			return lacking_states[i].meaning;
	}
	return NULL;
}

static bool is_by_choice(const struct coverage_entry *entry)
{
	return strcmp(entry->state, STATE_LEFT_OUT) == 0 || strcmp(entry->state, STATE_BRIEF) == 0;
}

bool coverage_is_lacking(const struct coverage_entry *entry)
{
	return lack_of(entry) || is_by_choice(entry);
}

static void describe_losses(const struct omissions *omissions, struct buffer *out)
{
	const char *separator = " (";
	const uint64_t *count;

	if (!omissions->lost)
		return;
	buffer_printf(out, "%s %s lost", format_count(omissions->lost).text,
		      omissions->lost == 1 ? "event was" : "events were");
	map_for_each(count, &omissions->lost_by_source) {
		buffer_add_text(out, separator);
		text_escape_controls(out, map_key(count));
		buffer_printf(out, " %s", format_count(*count).text);
		separator = ", ";
	}
	buffer_add_text(out, "), so counts and totals are too low.\n");
}

static void describe_unprobed(const struct omissions *omissions, struct buffer *out)
{
	const struct coverage_entry *entry;
	uint64_t intervals = 0;
	int64_t longest = 0;

	map_for_each(entry, &omissions->unprobed) {
		intervals += entry->intervals;
		longest = MAX(longest, entry->longest);
	}
	if (intervals)
		buffer_printf(
			out,
			"calls may be missing from %s unprobed %s %s, before probes were live.\n",
			format_count(intervals).text, intervals == 1 ? "gap of" : "gaps of up to",
			format_duration(longest).text);
}

/* One cause in however many files: a PyTorch job has several with a stripped CUDA runtime. */
struct lack {
	const struct coverage_entry *first;
	size_t files;
};

static void describe_lack(const struct lack *lack, struct buffer *out)
{
	const struct coverage_entry *entry = lack->first;

	text_escape_controls(out, entry->source);
	buffer_add_text(out, *entry->path ? " in " : "");
	text_escape_controls(out, path_basename(entry->path));
	if (lack->files > 1)
		buffer_printf(out, " (and %zu more)", lack->files - 1);
	buffer_printf(out, " %s%s", lack_of(entry), *entry->detail ? ": " : "");
	text_escape_controls(out, entry->detail);
	buffer_add_text(out, text_ends_with(entry->detail, ".") ? "\n" : ".\n");
}

static void describe_lacks(const struct omissions *omissions, struct buffer *out)
{
	const struct coverage_entry *entry;
	struct map lacks = { 0 };
	size_t described = 0;
	struct lack *lack;

	map_for_each(entry, &omissions->coverage) {
		const char *key[] = { entry->source, entry->state, entry->detail };

		if (!lack_of(entry))
			continue;
		lack = map_obtain(&lacks, key, sizeof(key), sizeof(*lack), NULL);
		if (!lack->files++)
			lack->first = entry;
	}
	map_for_each(lack, &lacks) {
		if (described++ < DESCRIBED_LACKS)
			describe_lack(lack, out);
	}
	if (described > DESCRIBED_LACKS)
		buffer_add_text(out, "'sidelight info' lists more that was not fully traced.\n");
	map_clear(&lacks);
}

static void describe_detail(const struct omissions *omissions, struct buffer *out)
{
	const struct coverage_entry *entry;
	bool is_light = false, is_brief = false;

	map_for_each(entry, &omissions->coverage) {
		is_light |= is_by_choice(entry);
		is_brief |= strcmp(entry->state, STATE_BRIEF) == 0;
	}
	if (is_light)
		buffer_printf(
			out, "a %s, and only the system calls that slept.\n",
			is_brief ? "brief trace has launches and copies without their durations"
				 : "light trace has no launches or asynchronous copies");
}

void omissions_describe(const struct omissions *omissions, struct buffer *out)
{
	describe_losses(omissions, out);
	describe_unprobed(omissions, out);
	describe_lacks(omissions, out);
	describe_detail(omissions, out);
}

static void free_entries(struct map *entries)
{
	struct coverage_entry *entry;

	map_for_each(entry, entries) {
		map_clear(&entry->lives);
		map_clear(&entry->groups);
		vec_free(&entry->pids);
	}
	map_clear(entries);
}

void omissions_free(struct omissions *omissions)
{
	free_entries(&omissions->coverage);
	free_entries(&omissions->unprobed);
	map_clear(&omissions->lost_by_source);
	map_clear(&omissions->texts);
	omissions->lost = omissions->filtered = 0;
}
