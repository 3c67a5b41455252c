/*
 * Builds the model of many hosts on several threads. Each thread has a shard, which takes all the
 * events of one host before those of the next, and then cuts that host down to its share of the
 * memory. At the end the shards move into the model.
 *
 *	shard = shard_open(model, number, count);
 *	on any thread, for each of its hosts:
 *		model_add(shard, event) for each event; shard_end_host(shard, host);
 *	shards_merge(model, shards, count);
 *
 * Until then the model, which has a reader and has taken no event, is not to be used.
 */
#pragma once

#include "job/model.h"

#define MOST_SHARDS 8

struct model *shard_open(struct model *model, size_t number, size_t count);
void shard_end_host(struct model *shard, struct job_host *host);

/* Frees the shards. */
void shards_merge(struct model *model, struct model *const *shards, size_t count);

/* Appends a line for what could not be compared because hosts were read one after another. */
void describe_shards(const struct model *model, struct buffer *out);
