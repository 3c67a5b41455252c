#include "sources/stacks/quiet.h"

#include "base/clock.h"

#define FIRST_LOOK (2 * NS_PER_S)
#define LONGEST_BETWEEN (300 * NS_PER_S)
#define MOVING_WORK (60 * NS_PER_MS) /* between two checkpoints */
#define GENERATIONS 16
#define PROGRESS                                                                                   \
	(CLASS_ENQUEUE | CLASS_COPY | CLASS_COLLECTIVE | CLASS_P2P | CLASS_STEP | CLASS_PEER_WAIT)

struct quiet_process {
	const struct traced_process *process;
	int64_t moved_at, looked_at;
	int64_t work; /* of its main thread, since the last checkpoint */
	bool has_progressed, is_python;

	/* At one checkpoint. The last three are of the eldest of its traced ancestors. */
	struct quiet_process *eldest;
	bool has_trainer, is_moving, is_due;
};

void quiet_add(struct quiet_watch *watch, const struct traced_process *process, int64_t now)
{
	*(struct quiet_process *)map_obtain_id(&watch->processes, process->image,
					       sizeof(struct quiet_process), NULL) =
		(struct quiet_process){ process, now };
}

void quiet_note_python(struct quiet_watch *watch, uint64_t image)
{
	struct quiet_process *own = map_find_id(&watch->processes, image);

	if (own)
		own->is_python = true;
}

void quiet_forget(struct quiet_watch *watch, const struct traced_process *process)
{
	struct quiet_process *own = map_find_id(&watch->processes, process->image);

	watch->cached = NULL;
	if (own)
		map_remove(&watch->processes, own);
}

void quiet_take(struct quiet_watch *watch, const struct traced_thread *thread,
		const struct event *event)
{
	bool progresses = event_is(event, PROGRESS) && !(event->flags & EVENT_OPEN);
	struct quiet_process *own = watch->cached;

	if (!progresses && event->type->id != TYPE_WALL_SAMPLE)
		return;
	if (!own || own->process != thread->process)
		own = watch->cached = map_find_id(&watch->processes, thread->process->image);
	if (!own)
		return;
	if (progresses) {
		own->has_progressed = true;
		own->moved_at = event_end(event);
		return;
	}
	if (thread == thread->process->main_thread &&
	    event_int(event, FIELD_STATE, -1) == THREAD_RUNNING && !event_has(event, FIELD_REPEATS))
		own->work += event_int(event, FIELD_PERIOD_NS, 0);
}

static struct quiet_process *eldest_of(struct quiet_watch *watch, struct capture *capture,
				       struct quiet_process *own)
{
	for (int i = 0; i < GENERATIONS; i++) {
		const struct traced_process *parent =
			capture_find_process(capture, own->process->process.ppid);
		struct quiet_process *above =
			parent ? map_find_id(&watch->processes, parent->image) : NULL;

		/* Under --all, every process has the same ancestor. */
		if (!above ||
		    (capture_options(capture)->scope == SCOPE_ALL && parent->process.rank < 0))
			break;
		own = above;
	}
	return own;
}

static bool trains(const struct quiet_process *own)
{
	return own->has_progressed || strcmp(process_role(&own->process->process), ROLE_RANK) == 0;
}

static bool wants_look(const struct quiet_process *own, int64_t now, bool last)
{
	int64_t between = MIN(MAX(own->looked_at - own->moved_at, FIRST_LOOK), LONGEST_BETWEEN);

	return now - MAX(own->moved_at, own->looked_at) >= (last ? FIRST_LOOK : between);
}

/* Launchers and workers are often idle, so they count only where nothing has begun to train. */
void quiet_review(struct quiet_watch *watch, struct capture *capture, int64_t now, bool last)
{
	struct quiet_process *own;

	map_for_each(own, &watch->processes) {
		own->moved_at = own->work >= MOVING_WORK ? now : own->moved_at;
		own->work = own->has_trainer = own->is_moving = own->is_due = 0;
		own->eldest = eldest_of(watch, capture, own);
	}
	map_for_each(own, &watch->processes) {
		own->eldest->has_trainer |= trains(own);
		own->eldest->is_moving |= now - own->moved_at < FIRST_LOOK;
	}
	map_for_each(own, &watch->processes) {
		const struct quiet_process *eldest = own->eldest;

		if (eldest->has_trainer ? trains(own) : own->is_python && !eldest->is_moving)
			own->eldest->is_due |= wants_look(own, now, last);
	}
	map_for_each(own, &watch->processes)
		own->looked_at = own->eldest->is_due ? now : own->looked_at;
}

bool quiet_is_due(const struct quiet_watch *watch, const struct traced_process *process)
{
	const struct quiet_process *own = map_find_id(&watch->processes, process->image);

	return own && own->eldest && own->eldest->is_due;
}
