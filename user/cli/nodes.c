#include "cli/nodes.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "cli/record.h"

#define TICK (50 * NS_PER_MS)
#define FINDS_SHOWN 4
#define REASONS_SHOWN 6
#define FAILURES_SHOWN 12

static const int stop_signals[] = { SIGINT, SIGTERM, SIGHUP };
static volatile sig_atomic_t signals_taken;

static void take_signal(int number)
{
	signals_taken++;
}

static void handle_signals(void (*handler)(int))
{
	for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++) {
		struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESTART }, before;

		/* Under nohup a hang-up is to be ignored. */
		sigaction(stop_signals[i], NULL, &before);
		if (stop_signals[i] != SIGHUP || before.sa_handler != SIG_IGN)
			sigaction(stop_signals[i], &action, NULL);
	}
}

static int find_hosts(struct nodes *nodes, const struct nodes_options *options, struct error *err)
{
	if (options->slurm)
		return slurm_find_job(options->slurm, &nodes->slurm_id, &nodes->hosts, err) < 0
			       ? STATUS_FAILED
			       : STATUS_DONE;
	if (options->hostfile)
		return host_list_read(&nodes->hosts, options->hostfile, err) < 0 ? STATUS_FAILED
										 : STATUS_DONE;
	if (host_list_add(&nodes->hosts, options->hosts ? options->hosts : LOCAL_NODE, err) < 0)
		return STATUS_USAGE;
	return map_count(&nodes->hosts.names)
		       ? STATUS_DONE
		       : usage_error(err, "--hosts needs names, as in a,b or n[01-16].");
}

/* Slurm gives a step only to the job's owner, and not to root. */
static void use_srun(struct nodes *nodes)
{
	struct account invoker;

	transport_srun(&nodes->transport, nodes->slurm_id.text);
	account_of_invoker(&invoker);
	nodes->transport.uid = invoker.uid;
	nodes->transport.gid = invoker.gid;
	nodes->uses_srun = true;
	account_free(&invoker);
}

int nodes_open(struct nodes *nodes, const struct nodes_options *options, struct error *err)
{
	struct error fault;
	int status;

	occupy_standard_descriptors();
	signal(SIGCHLD, SIG_DFL);
	nodes->are_named = names_nodes(options);
	if (options->via && transport_parse(&nodes->transport, options->via, &fault) < 0)
		return usage_error(err, "--via: %s", fault.text);
	status = find_hosts(nodes, options, err);
	if (!options->via && options->slurm)
		use_srun(nodes);
	else if (!options->via && nodes->are_named)
		transport_ssh(&nodes->transport);
	return status;
}

static void deliver(void *context, size_t node, const struct message *message)
{
	struct nodes *nodes = context;

	if (message->type == MESSAGE_TRACE) {
		node_files_add(&nodes->files, node, message->data, message->size);
	} else if (nodes->finds_shown++ < FINDS_SHOWN) {
		progress_clear(&nodes->progress);
		log_note("found %.200s%s%s", message->data, nodes->are_named ? " on " : "",
			 nodes->are_named ? nodes->cluster.nodes.items[node].name : "");
	}
}

static void add_word(struct buffer *order, const char *word)
{
	buffer_add(order, word, strlen(word) + 1);
}

int nodes_start(struct nodes *nodes, char *const *command, bool wants_history, struct error *err)
{
	struct node_plan *plan = &nodes->cluster.plan;
	size_t count = map_count(&nodes->hosts.names);
	int rc;

	handle_signals(take_signal);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	*plan = (struct node_plan){ &nodes->transport, .deliver = deliver, .context = nodes };
	add_word(&plan->order, nodes->slurm_id.text);
	add_word(&plan->order, wants_history ? "history" : "");
	for (; *command; command++)
		add_word(&plan->order, *command);
	nodes->is_mourned = xcalloc(count, sizeof(*nodes->is_mourned));
	rc = node_files_prepare(&nodes->files, count, err);
	return rc < 0 ? rc : cluster_open(&nodes->cluster, &nodes->hosts, err);
}

void describe_node(struct buffer *out, const struct node *node)
{
	static const char *const fates[] = {
		[NODE_DONE] = "was traced.",
		[NODE_REPEATED] = "is left out:",
		[NODE_NO_JOB] = "has",
		[NODE_REFUSED] = "refused:",
		[NODE_UNREACHABLE] = "cannot be reached:",
		[NODE_SLOW] = "is too slow:",
		[NODE_LOST] = "was lost:",
	};

	buffer_printf(out, "%s %s %s", node->name, fates[node->state], node->reason);
}

/* If no node is left, the error will name them. */
static void tell_of_failures(struct nodes *nodes)
{
	struct buffer text = { 0 };

	if (!nodes->are_named || (!nodes->files.bytes && !nodes_traced(nodes)))
		return;
	vec_for_each(node, &nodes->cluster.nodes) {
		if (node->state <= NODE_DONE || nodes->is_mourned[node->index])
			continue;
		nodes->is_mourned[node->index] = true;
		if (nodes->failures_shown++ >= FAILURES_SHOWN)
			continue;
		text.size = 0;
		describe_node(&text, node);
		progress_clear(&nodes->progress);
		log_warning("%s", buffer_text(&text));
	}
	buffer_free(&text);
}

bool nodes_serve(struct nodes *nodes)
{
	bool goes_on = cluster_serve(&nodes->cluster, TICK);

	tell_of_failures(nodes);
	return goes_on && !signals_taken && !*nodes->files.failure.text;
}

size_t nodes_traced(const struct nodes *nodes)
{
	size_t count = 0;

	vec_for_each(node, &nodes->cluster.nodes)
		count += node->traced && node->state != NODE_NO_JOB && node->state != NODE_REFUSED;
	return count;
}

struct formatted nodes_say_count(const struct nodes *nodes, size_t count)
{
	size_t all = nodes->cluster.nodes.count -
		     cluster_count(&nodes->cluster, NODE_REPEATED, NODE_REPEATED);
	struct formatted said;

	if (count == all)
		snprintf(said.text, sizeof(said.text), "%zu node%s", all, all == 1 ? "" : "s");
	else
		snprintf(said.text, sizeof(said.text), "%zu of %zu nodes", count, all);
	return said;
}

int nodes_explain_failure(const struct nodes *nodes, struct error *err)
{
	const struct node *first = nodes->cluster.nodes.items;
	size_t count = nodes->cluster.nodes.count, shown = 0;
	bool any_refused = cluster_count(&nodes->cluster, NODE_REFUSED, NODE_REFUSED);
	struct buffer text = { 0 };

	if (signals_taken)
		return error_set(err, EINTR, "stopped before anything was traced.");
	if (!nodes->are_named && first->state == NODE_NO_JOB)
		return error_set(
			err, ESRCH,
			"no training or serving job is running on this machine.\n"
			"Name any other process with --pid, or the job's nodes with --hosts or --slurm.");
	if (!nodes->are_named)
		return error_set(err, EIO, "%s", first->reason);
	error_set(err, EIO,
		  cluster_count(&nodes->cluster, NODE_REPEATED, NODE_NO_JOB) == count
			  ? "no job is running on these nodes."
			  : "no node could be traced.");
	for (enum node_state state = NODE_LOST; state >= NODE_DONE; state--) {
		vec_for_each(node, &nodes->cluster.nodes) {
			if (node->state != state || shown++ >= REASONS_SHOWN)
				continue;
			text.size = 0;
			describe_node(&text, node);
			error_advise(err, "%s", buffer_text(&text));
		}
	}
	if (shown > REASONS_SHOWN)
		error_advise(err, "Those are %d of %zu nodes.", REASONS_SHOWN, shown);
	if (any_refused && nodes->uses_srun)
		error_advise(
			err,
			"srun serves only the job's owner, who needs sudo on the nodes. To log in as root there, add --via ssh.");
	else if (any_refused && getenv("SUDO_USER"))
		error_advise(
			err,
			"Under sudo the nodes are called as root. Leave it out to log in as yourself.");
	buffer_free(&text);
	return -EIO;
}

int nodes_finish(struct nodes *nodes, struct error *err)
{
	sig_atomic_t before = signals_taken;

	cluster_stop(&nodes->cluster);
	while (signals_taken == before && cluster_serve(&nodes->cluster, TICK))
		progress_show(&nodes->progress, "waiting for the end of the trace");
	cluster_abandon(&nodes->cluster);
	progress_clear(&nodes->progress);
	tell_of_failures(nodes);
	if (nodes->failures_shown > FAILURES_SHOWN)
		log_warning("%zu more nodes were not traced.",
			    nodes->failures_shown - FAILURES_SHOWN);
	if (*nodes->files.failure.text && !nodes->files.bytes)
		return error_set(err, EIO, "%s\nGive -o a file on a disk with room.",
				 nodes->files.failure.text);
	if (*nodes->files.failure.text)
		log_warning("the capture ended early: %s", nodes->files.failure.text);
	return nodes->files.bytes ? 0 : nodes_explain_failure(nodes, err);
}

void nodes_close(struct nodes *nodes, bool keep)
{
	progress_clear(&nodes->progress);
	node_files_close(&nodes->files, keep);
	handle_signals(SIG_DFL);
	cluster_close(&nodes->cluster);
	transport_free(&nodes->transport);
	host_list_free(&nodes->hosts);
	free(nodes->is_mourned);
}
