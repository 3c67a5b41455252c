#include "remote/transport.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/buffer.h"

#define PLACE "{}"

static void add_word(struct transport *transport, const char *word)
{
	*vec_add(&transport->words) = xstrdup(word);
}

/* The user's own configuration says how to log in. It must not ask, or forward anything. */
void transport_ssh(struct transport *transport)
{
	static const char *const words[] = {
		"ssh",
		"-Tax",
		"-oBatchMode=yes",
		"-oConnectTimeout=4",
		"-oClearAllForwardings=yes",
		"-oRemoteCommand=none",
		"--",
		PLACE,
	};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		add_word(transport, words[i]);
}

void transport_srun(struct transport *transport, const char *job)
{
	static const char *const words[] = {
		"srun",		"--overlap", "--nodes=1",  "--ntasks=1", "--job-name=sidelight",
		"--unbuffered", "--quiet",   "--mpi=none", "--chdir=/",	 "--nodelist",
		PLACE,
	};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		add_word(transport, words[i]);
	*vec_add(&transport->words) = xasprintf("--jobid=%s", job);
	/* Or another capture would take this step's shell for one of the job's ranks. */
	add_word(transport, "env");
	add_word(transport, "--unset=SLURM_PROCID");
}

/* Returns what follows the word, or NULL if a quote stays open. */
static const char *take_word(const char *at, struct buffer *word)
{
	char quote = 0;

	for (; *at && (quote || !isspace((unsigned char)*at)); at++) {
		if (*at == quote)
			quote = 0;
		else if (!quote && (*at == '\'' || *at == '"'))
			quote = *at;
		else if (*at == '\\' && at[1] &&
			 (!quote || (quote == '"' && strchr("\"\\$", at[1]))))
			buffer_add(word, ++at, 1);
		else
			buffer_add(word, at, 1);
	}
	return quote ? NULL : at;
}

int transport_parse(struct transport *transport, const char *command, struct error *err)
{
	struct buffer word = { 0 };
	const char *at = command;

	transport->is_users = true;
	while (at && *(at += strspn(at, " \t\n\v\f\r"))) {
		word.size = 0;
		at = take_word(at, &word);
		add_word(transport, buffer_text(&word));
	}
	buffer_free(&word);
	if (!at)
		return error_set(err, EINVAL, "a quote is not closed in: %s", command);
	if (!transport->words.count)
		return error_set(err, EINVAL, "the command is empty.");
	if (strstr(*transport->words.items, PLACE))
		return error_set(err, EINVAL,
				 "the command begins with a program, not with " PLACE ".");
	if (!strstr(command, PLACE))
		add_word(transport, PLACE);
	return 0;
}

bool transport_is_direct(const struct transport *transport, const char *node)
{
	return !transport->words.count || (!transport->is_users && strcmp(node, LOCAL_NODE) == 0 &&
					   strcmp(*transport->words.items, "ssh") == 0);
}

static char *fill_in(const char *word, const char *node)
{
	struct buffer filled = { 0 };

	for (const char *place; (place = strstr(word, PLACE)); word = place + strlen(PLACE))
		buffer_printf(&filled, "%.*s%s", (int)(place - word), word, node);
	buffer_add_text(&filled, word);
	return buffer_text(&filled);
}

int transport_open(const struct transport *transport, const char *node, struct child *child,
		   struct error *err)
{
	static char *const agent[] = { "sidelight", "agent", NULL };
	struct transport command = { 0 };
	int rc;

	if (transport_is_direct(transport, node))
		return child_start(child, &(struct child_command){ agent, "/proc/self/exe" }, err);
	vec_for_each(word, &transport->words)
		*vec_add(&command.words) = fill_in(*word, node);
	/* One plain word is the same to a command that passes it to a shell, and one that does not.
	 */
	add_word(&command, "sh");
	*vec_add(&command.words) = NULL;
	rc = child_start(child,
			 &(struct child_command){ command.words.items, NULL, transport->uid,
						  transport->gid },
			 err);
	transport_free(&command);
	return rc;
}

void transport_free(struct transport *transport)
{
	vec_for_each(word, &transport->words)
		free(*word);
	vec_free(&transport->words);
}
