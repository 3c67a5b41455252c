/*
 * A thread for a source that reads hardware. A read can hang for good, so the capture never waits
 * long for one: it abandons the thread, whose later events go nowhere.
 */
#pragma once

#include <poll.h>

#include "capture/module.h"

struct sampler;

/* Runs `run` on a new thread, and waits briefly for it to reach sampler_wait(). */
int sampler_start(struct sampler **made, struct capture *capture, enum source_id source,
		  void (*run)(struct sampler *sampler), struct error *err);

/* A module's stop and free hooks, for a state that is one such pointer. */
void sampler_stop(void *state);

/* For a thread that reads only on demand, of which there is none at first. A change wakes it. */
void sampler_set_demand(struct sampler *sampler, bool demand);

/* The rest is for the thread itself. */

#define SAMPLER_MAX_FDS 2

/* poll(), but false once the capture is stopping. There is then time for one last reading. */
bool sampler_wait(struct sampler *sampler, struct pollfd *fds, size_t count, int timeout_ms);

bool sampler_in_demand(const struct sampler *sampler);
int64_t sampler_now(const struct sampler *sampler);
void sampler_post(struct sampler *sampler, const struct event *event);

/* As capture_cover(), if the state is a new one. `state` is a literal. */
void sampler_cover(struct sampler *sampler, const char *state, const char *detail);

/* Covers the source as absent for this reason, until the next sampler_cover() of any state. */
void sampler_cover_idle(struct sampler *sampler, const char *reason);
