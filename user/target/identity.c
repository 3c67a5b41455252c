#include "target/identity.h"

#include <string.h>

#include "base/text.h"
#include "target/secrets.h"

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
} allowed[] = {
	{ "RANK", IS_RANK },
	{ "OMPI_COMM_WORLD_RANK", IS_RANK },
	{ "MV2_COMM_WORLD_RANK", IS_RANK },
	{ "PMIX_RANK", IS_RANK },
	{ "PMI_RANK", IS_RANK },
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
	*identity = (struct identity){ .rank = -1,
				       .local_rank = -1,
				       .world_size = -1,
				       .command = xstrdup(""),
				       .job = xstrdup("") };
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

void identity_set(struct identity *identity, const char *key, const char *value)
{
	char *copy = xasprintf("%.*s", IDENTITY_VALUE_LIMIT, value);

	vec_for_each(attribute, &identity->attributes) {
		if (strcmp(attribute->key, key) == 0) {
			replace((char **)&attribute->value, copy);
			return;
		}
	}
	*vec_add(&identity->attributes) = (struct attribute){ key, copy };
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

static char *name_job(const struct identity *identity)
{
	static const char *const schedulers[] = { "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID",
						  "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE" };
	const char *address = identity_get(identity, "MASTER_ADDR");
	const char *port = identity_get(identity, "MASTER_PORT");

	for (size_t i = 0; i < ARRAY_SIZE(schedulers); i++) {
		const char *id = identity_get(identity, schedulers[i]);

		if (id && *id && strcmp(id, "none") != 0)
			return xstrdup(id);
	}
	return address && port ? xasprintf("%s:%s", address, port) : xstrdup("");
}

void identity_take_environment(struct identity *identity, struct buffer *environment)
{
	int32_t *const numbers[] = { NULL, &identity->rank, &identity->local_rank,
				     &identity->world_size };
	const char *at = buffer_text(environment), *end = at + environment->size;

	for (; at < end; at += strlen(at) + 1) {
		size_t length = strcspn(at, "=");

		for (size_t i = 0; i < ARRAY_SIZE(allowed) && at[length]; i++) {
			if (strncmp(at, allowed[i].name, length) == 0 && !allowed[i].name[length])
				identity_set(identity, allowed[i].name, at + length + 1);
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(allowed) && !identity->launcher; i++) {
		const char *text = identity_get(identity, allowed[i].name);
		int32_t *number = numbers[allowed[i].role];
		int64_t value;

		if (!number || *number >= 0 || !text || !parse_integer(text, 0, INT32_MAX, &value))
			continue;
		*number = (int32_t)value;
		if (allowed[i].role == IS_RANK)
			identity->rank_variable = allowed[i].name;
	}
	replace(&identity->job, name_job(identity));
}

void identity_take_role(struct identity *identity, const struct identity *parent)
{
	bool inherited = parent && parent->rank == identity->rank &&
			 parent->rank_variable == identity->rank_variable;

	if (identity->rank >= 0)
		identity_set(identity, "role", inherited ? "worker" : "rank");
	else if (identity->launcher)
		identity_set(identity, "role", "launcher");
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
