#include "target/identity.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "target/secrets.h"

#define COMM_LENGTH 15 /* the kernel cuts a longer name */

enum variable_role {
	IS_KEPT,
	IS_RANK,
	IS_LOCAL_RANK,
	IS_WORLD_SIZE,
};

/* All that is ever kept of an environment. Among those with one role, the earlier wins. */
static const struct {
	const char *name;
	enum variable_role role;
	bool of_mpi;
} allowed[] = {
	{ "RANK", IS_RANK },
	{ "OMPI_COMM_WORLD_RANK", IS_RANK, .of_mpi = true },
	{ "MV2_COMM_WORLD_RANK", IS_RANK, .of_mpi = true },
	{ "PMIX_RANK", IS_RANK, .of_mpi = true },
	{ "PMI_RANK", IS_RANK, .of_mpi = true },
	{ "SLURM_PROCID", IS_RANK },
	{ "LOCAL_RANK", IS_LOCAL_RANK },
	{ "OMPI_COMM_WORLD_LOCAL_RANK", IS_LOCAL_RANK },
	{ "MV2_COMM_WORLD_LOCAL_RANK", IS_LOCAL_RANK },
	{ "MPI_LOCALRANKID", IS_LOCAL_RANK },
	{ "SLURM_LOCALID", IS_LOCAL_RANK },
	{ "WORLD_SIZE", IS_WORLD_SIZE },
	{ "OMPI_COMM_WORLD_SIZE", IS_WORLD_SIZE },
	{ "MV2_COMM_WORLD_SIZE", IS_WORLD_SIZE },
	{ "PMI_SIZE", IS_WORLD_SIZE },
	{ "SLURM_NTASKS", IS_WORLD_SIZE },
	{ "LOCAL_WORLD_SIZE" },
	{ "GROUP_RANK" },
	{ "MASTER_ADDR" },
	{ "MASTER_PORT" },
	{ "TORCHELASTIC_RUN_ID" },
	{ "TORCHELASTIC_RESTART_COUNT" },
	{ "SLURM_JOB_ID" },
	{ "SLURM_STEP_ID" },
	{ "SLURM_JOB_NAME" },
	{ "PBS_JOBID" },
	{ "LSB_JOBID" },
	{ "PMIX_NAMESPACE" },
	{ "CUDA_VISIBLE_DEVICES" },
	{ "POD_NAME" },
	{ "POD_NAMESPACE" },
	{ "HOSTNAME" },
};

/* These start ranks. One that has a rank's variables got them from the scheduler, for its node. */
static const char *const launchers[] = {
	"torchrun",
	"torch.distributed.run",
	"torch.distributed.launch",
	"deepspeed",
	"accelerate",
	"srun",
	"mpirun",
	"mpiexec",
};

static void replace(char **text, char *with)
{
	free(*text);
	*text = with;
}

void identity_free(struct identity *identity)
{
	vec_for_each(attribute, &identity->attributes)
		free((char *)attribute->value);
	vec_free(&identity->attributes);
	replace(&identity->command, NULL);
	replace(&identity->job, NULL);
}

void identity_reset(struct identity *identity)
{
	identity_free(identity);
	*identity = (struct identity){ { -1, -1, -1 }, .command = xstrdup(""), .job = xstrdup("") };
}

void identity_copy(struct identity *to, const struct identity *from)
{
	identity_free(to);
	*to = *from;
	to->command = xstrdup(from->command);
	to->job = xstrdup(from->job);
	memset(&to->attributes, 0, sizeof(to->attributes));
	vec_for_each(attribute, &from->attributes)
		identity_set(to, attribute->key, attribute->value);
}

bool identity_set(struct identity *identity, const char *key, const char *value)
{
	const char *old = identity_get(identity, key);
	char *copy;

	if (old && value ? strncmp(old, value, IDENTITY_VALUE_LIMIT) == 0 : old == value)
		return false;
	copy = value ? xasprintf("%.*s", IDENTITY_VALUE_LIMIT, value) : NULL;
	vec_for_each(attribute, &identity->attributes) {
		if (strcmp(attribute->key, key) != 0)
			continue;
		replace((char **)&attribute->value, copy);
		if (!value)
			*attribute = identity->attributes.items[--identity->attributes.count];
		return true;
	}
	*vec_add(&identity->attributes) = (struct attribute){ key, copy };
	return true;
}

const char *identity_get(const struct identity *identity, const char *key)
{
	return attribute_find(identity->attributes.items, identity->attributes.count, key);
}

static bool names_launcher(const char *argument)
{
	for (size_t i = 0; i < ARRAY_SIZE(launchers); i++) {
		if (strcmp(path_basename(argument), launchers[i]) == 0)
			return true;
	}
	return false;
}

bool is_management_tool(const char *comm)
{
	static const char *const tools[] = { "nvidia-smi", "nv-hostengine", "dcgm-exporter",
					     "nvidia-device-plugin", "gpu-feature-discovery" };

	for (size_t i = 0; i < ARRAY_SIZE(tools); i++) {
		if (strncmp(comm, tools[i], COMM_LENGTH) == 0)
			return true;
	}
	return false;
}

void identity_take_command(struct identity *identity, struct buffer *arguments)
{
	const char *at = buffer_text(arguments), *end = at + arguments->size;

	replace(&identity->command, command_without_secrets(at, arguments->size));
	/* As in `torchrun`, `python torchrun` and `python -u -m torch.distributed.run`. */
	for (bool first = true; at < end; at += strlen(at) + 1, first = false) {
		identity->launcher = names_launcher(at);
		if (identity->launcher || (!first && *at != '-'))
			break;
	}
}

static bool names_something(const char *id)
{
	return id && *id && strcmp(id, "none") != 0;
}

static bool master_address(const struct identity *identity, char *to, size_t size)
{
	const char *address = identity_get(identity, "MASTER_ADDR");
	const char *port = identity_get(identity, "MASTER_PORT");

	return address && port && snprintf(to, size, "%s:%s", address, port) > 0;
}

static void name_job(struct identity *identity)
{
	static const char *const schedulers[] = { "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID",
						  "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE" };
	char address[2 * IDENTITY_VALUE_LIMIT + 2] = "";
	const char *id = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(schedulers) && !names_something(id); i++)
		id = identity_get(identity, schedulers[i]);
	master_address(identity, address, sizeof(address));
	identity->job_is_scheduled = names_something(id);
	replace(&identity->job, xstrdup(names_something(id) ? id : address));
}

void identity_job_mark(const struct identity *identity, char *mark, size_t size)
{
	static const char *const launches[] = { "PMIX_NAMESPACE", "SLURM_STEP_ID" };

	*mark = '\0';
	if (master_address(identity, mark, size))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(launches) && !*mark; i++) {
		const char *id = identity_get(identity, launches[i]);

		text_copy(mark, size, id ? id : "");
	}
}

static const char *allowed_name(const char *entry)
{
	size_t length = strcspn(entry, "=");

	for (size_t i = 0; i < ARRAY_SIZE(allowed) && entry[length]; i++) {
		if (strncmp(entry, allowed[i].name, length) == 0 && !allowed[i].name[length])
			return allowed[i].name;
	}
	return NULL;
}

bool identity_keeps(const char *entry)
{
	return allowed_name(entry);
}

static int32_t number_in(const struct identity *identity, const char *variable)
{
	const char *text = identity_get(identity, variable);
	int64_t value;

	return text && parse_integer(text, 0, INT32_MAX, &value) ? (int32_t)value : -1;
}

static void take_hint(struct identity *identity)
{
	struct rank_hint *hint = &identity->hint;
	int32_t *const numbers[] = { NULL, &hint->rank, &hint->local_rank, &hint->world_size };

	*hint = (struct rank_hint){ -1, -1, -1 };
	for (size_t i = 0; i < ARRAY_SIZE(allowed) && !identity->launcher; i++) {
		int32_t *number = numbers[allowed[i].role];

		if (!number || *number >= 0)
			continue;
		*number = number_in(identity, allowed[i].name);
		if (*number >= 0 && allowed[i].role == IS_RANK) {
			hint->variable = allowed[i].name;
			hint->strength = (int)(ARRAY_SIZE(allowed) - i);
			hint->of_mpi = allowed[i].of_mpi;
		}
	}
}

bool identity_take_environment(struct identity *identity, struct buffer *environment)
{
	const char *at = buffer_text(environment), *end = at + environment->size;
	bool changed = false;

	/*
	 * setproctitle fills with NULs what the title leaves of the arguments and the environment.
	 */
	identity->environment_wiped = environment->size > 1 && !end[-1] && !end[-2];
	for (; at < end; at += strlen(at) + 1) {
		const char *name = allowed_name(at);

		changed |= name && identity_set(identity, name, at + strlen(name) + 1);
	}
	take_hint(identity);
	name_job(identity);
	return changed;
}

int32_t identity_local_rank(const struct identity *identity, int32_t rank, int32_t world_size)
{
	const struct rank_hint *hint = &identity->hint;
	int32_t given_rank = number_in(identity, "RANK");
	int32_t local_rank = number_in(identity, "LOCAL_RANK");

	if (hint->rank == rank && hint->world_size == world_size)
		return hint->local_rank;
	/* Lightning sets it without RANK. */
	return (given_rank < 0 || given_rank == rank) && local_rank < world_size ? local_rank : -1;
}

/* Container runtimes put a 64-digit id in the path, and the kubelet "pod" and a UUID. */
static void take_container(struct identity *identity, const char *path)
{
	const size_t id_length = 64, uuid_length = 36;
	char id[65];

	for (const char *at = path; *at; at++) {
		if (strspn(at, "0123456789abcdef") == id_length) {
			text_copy(id, id_length + 1, at);
			identity_set(identity, "container", id);
			at += id_length - 1;
		} else if (text_starts_with(at, "pod") &&
			   strspn(at + 3, "0123456789abcdef-_") >= uuid_length) {
			text_copy(id, uuid_length + 1, at + 3);
			for (char *dash = id; (dash = strchr(dash, '_'));)
				*dash = '-';
			identity_set(identity, "pod_uid", id);
		}
	}
}

void identity_take_cgroups(struct identity *identity, char *proc_cgroup)
{
	const char *chosen = NULL;
	char *line;

	/* Where version 1 is in use, the memory controller's path is the one that means most. */
	while ((line = strsep(&proc_cgroup, "\n"))) {
		const char *path = strchr(line, '/');

		if (path &&
		    (!chosen || strcmp(chosen, "/") == 0 || (strstr(line, ":memory:") && path[1])))
			chosen = path;
	}
	if (chosen) {
		identity_set(identity, "cgroup", chosen);
		take_container(identity, chosen);
	}
}
