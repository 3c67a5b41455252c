#include "analysis/info/overview.h"

#include "base/dense.h"

static struct life *find_life(struct overview *overview, const struct process *record, int64_t time)
{
	const struct job_process *process = model_meet(overview->model, record, time);
	bool added;
	struct life *life =
		map_obtain_id(&overview->lives, process->lineage, sizeof(*life), &added);

	if (added)
		*life = (struct life){ record, .start = INT64_MAX, .end = INT64_MIN,
				       .exit_code = -1, .signal = -1 };
	if (record->capture != life->process->capture
		    ? record->capture->index > life->process->capture->index
		    : record->exec_count > life->process->exec_count)
		life->process = record;
	return life;
}

static struct life *life_of(struct overview *overview, const struct process *process, int64_t time)
{
	struct life **life = vec_at(&overview->process_lives, process->index);

	if (!*life)
		*life = find_life(overview, process, time);
	return *life;
}

void overview_add_process(struct overview *overview, const struct process *process)
{
	life_of(overview, process, 0);
}

static void add_library(struct overview *overview, const struct life *life,
			const struct event *event)
{
	static const enum field_id fields[] = { FIELD_SOURCE, FIELD_PATH, FIELD_VERSION,
						FIELD_BUILD_ID };
	const char *key[ARRAY_SIZE(fields)];
	struct library *library;
	bool new_user;

	if (map_count(&overview->libraries) == OVERVIEW_LIMIT)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		key[i] = map_intern(&overview->texts, event_label(event, fields[i]));
	library = map_obtain(&overview->libraries, key, sizeof(key), sizeof(*library), NULL);
	(void)map_obtain(&overview->library_users, (const void *[]){ library, life },
			 2 * sizeof(void *), 0, &new_user);
	*library =
		(struct library){ key[0], key[1], key[2], key[3], library->processes + new_user };
}

static void add_process_event(struct overview *overview, struct life *life,
			      const struct event *event)
{
	if (event->type->id == TYPE_LIBRARY) {
		add_library(overview, life, event);
	} else if (event->type->id == TYPE_OOM_KILL) {
		life->oom_killed = true;
	} else if (event->type->id == TYPE_EXIT) {
		life->exited = true;
		life->exit_code = (int32_t)event_int(event, FIELD_EXIT_CODE, -1);
		life->signal = (int32_t)event_int(event, FIELD_SIGNAL, -1);
		life->oom_killed |= event_int(event, FIELD_OOM_KILLED, 0) != 0;
		life->core_dumped = event_int(event, FIELD_CORE_DUMPED, 0) != 0;
	}
}

void overview_add(struct overview *overview, const struct event *event)
{
	const struct event_type *type = event->type;
	struct type_count *counted = vec_at(&overview->types, type->index);
	struct life *life;

	if (type->kind == KIND_COVERAGE)
		return;
	counted->type = type;
	counted->count++;
	if (!event->thread)
		return;
	life = life_of(overview, event->thread->process, event->ts);
	life->events++;
	life->start = MIN(life->start, event->ts);
	life->end = MAX(life->end, event_end(event));
	if (type->kind == KIND_PROCESS)
		add_process_event(overview, life, event);
	if (event->flags & EVENT_OPEN && type->kind <= KIND_RANGE &&
	    overview->open_count++ < OVERVIEW_LIMIT)
		*vec_add(&overview->open) = event_clone(event);
}

/* Ranks, then what has no rank, then workers, of which there can be very many. */
static int class_of(const struct life *life)
{
	if (life->rank < 0)
		return 1;
	return strcmp(life->role, ROLE_WORKER) == 0 ? 2 : 0;
}

static int compare_lives(const void *left, const void *right)
{
	const struct life *first = *(struct life *const *)left,
			  *second = *(struct life *const *)right;
	const struct process *a = first->process, *b = second->process;

	if (class_of(first) != class_of(second))
		return class_of(first) - class_of(second);
	if (first->rank != second->rank)
		return COMPARE(first->rank, second->rank);
	if (a->capture != b->capture)
		return COMPARE(a->capture->index, b->capture->index);
	return a->start_time != b->start_time ? COMPARE(a->start_time, b->start_time)
					      : COMPARE(a->pid, b->pid);
}

/* Calls first: most threads sit in a system call at any moment, and that says little. */
static int compare_open(const void *left, const void *right)
{
	const struct event *a = *(struct event *const *)left, *b = *(struct event *const *)right;
	static const int order[] = { [KIND_CALL] = 0, [KIND_RANGE] = 1, [KIND_SYSCALL] = 2 };

	if (a->type->kind != b->type->kind)
		return order[a->type->kind] - order[b->type->kind];
	return a->dur != b->dur ? COMPARE(b->dur, a->dur)
				: COMPARE(a->thread->index, b->thread->index);
}

/* Where the model has found another rank than the capture did, the role follows from that. */
static void place(struct life *life, const struct job_process *process)
{
	life->rank = process->rank;
	life->job = process->rank < 0 ? process->job_name : process->job->name;
	if (process->rank == life->process->rank && !process->rank_inherited)
		life->role = process_role(life->process);
	else if (process->leader)
		life->role = process->leader == process ? ROLE_RANK : ROLE_WORKER;
	else
		life->role = "";
}

void overview_finish(struct overview *overview)
{
	struct life *life;

	model_arrange(overview->model);
	map_for_each(life, &overview->lives) {
		place(life, model_process(overview->model, life->process));
		*vec_add(&overview->sorted_lives) = life;
	}
	vec_sort(&overview->sorted_lives, compare_lives);
	vec_sort(&overview->open, compare_open);
	vec_for_each(each, &overview->types) {
		if (!each->type)
			continue;
		overview->by_kind[each->type->kind] += each->count;
		if (*each->type->source)
			*(uint64_t *)map_obtain_text(&overview->by_source, each->type->source,
						     sizeof(uint64_t), NULL) += each->count;
	}
}

void overview_free(struct overview *overview)
{
	vec_for_each(event, &overview->open)
		free(*event);
	vec_free(&overview->open);
	vec_free(&overview->types);
	vec_free(&overview->process_lives);
	vec_free(&overview->sorted_lives);
	map_clear(&overview->lives);
	map_clear(&overview->libraries);
	map_clear(&overview->library_users);
	map_clear(&overview->texts);
	map_clear(&overview->by_source);
}
