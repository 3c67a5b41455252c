/*
 * The user that a launched command runs as. Only /etc/passwd and /etc/group are read: a static
 * binary cannot use the name service.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/memory.h"

struct account {
	bool known; /* if not, the command runs as the tracer does */
	uid_t uid;
	gid_t gid;
	char *name, *home; /* NULL if they are not known */
	VEC(gid_t) groups;
};

/* Whoever ran sudo; not `known` if nobody did. */
void account_of_invoker(struct account *account);

/* A name, a uid or UID:GID. */
int account_find(struct account *account, const char *user, struct error *err);

/* For good, so only in a child. Variables that name root come to name the user. */
int account_become(const struct account *account);

void account_free(struct account *account);
