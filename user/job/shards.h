/*
 * Builds the model of many hosts on several threads. A shard takes all the events of one host
 * before those of the next, and then cuts that host down to its share of the memory.
 *
 *	for each run of hosts, on any thread:
 *		shard = shard_open(model, number, count);
 *		for each host: model_add(shard, event) for each event; shard_end_host(shard, host);
 *	for each shard in order, on one thread at a time: shard_merge(model, shard);
 *	shards_finish(model);
 *
 * Until then the model, which has a reader and has taken no event, is not to be used.
 */
#pragma once

#include "job/model.h"

#define MOST_SHARDS 128

struct model *shard_open(struct model *model, size_t number, size_t count);
void shard_end_host(struct model *shard, struct job_host *host);

void shard_merge(struct model *model, struct model *shard); /* and frees it */
void shards_finish(struct model *model);

/* Appends a line for what could not be compared because hosts were read one after another. */
void describe_shards(const struct model *model, struct buffer *out);
