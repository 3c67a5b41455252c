/* Starts the agent from a node's shell: the node's own Sidelight, or else a copy of this one. */
#pragma once

#include "base/buffer.h"

/* This program's file, mapped. */
struct own_binary {
	const uint8_t *data;
	size_t size;
};

int own_binary_map(struct own_binary *binary, struct error *err);
void own_binary_unmap(struct own_binary *binary);

/*
 * Appends the commands for the shell. Send nothing more until it answers: a shell reads ahead.
 * After MESSAGE_NO_AGENT, send the binary and wait again.
 */
void bootstrap_script(struct buffer *out, const struct own_binary *binary);
