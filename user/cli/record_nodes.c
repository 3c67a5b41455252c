/* `record` on all the nodes of a job. Each agent reads the same command line, and keeps its time.
 */
#include "cli/nodes.h"
#include "cli/record.h"

static int gather(struct nodes *nodes, const struct record_request *request, char **argv,
		  struct error *err)
{
	struct node_files *files = &nodes->files;
	bool announced = false;
	int rc = node_files_create(files, request->output, request->force, err);

	if (rc == 0)
		rc = nodes_start(nodes, argv, false, err);
	while (rc == 0 && nodes_serve(nodes)) {
		size_t tracing = cluster_count(&nodes->cluster, NODE_TRACING, NODE_DONE);

		if (!announced && tracing &&
		    !cluster_count(&nodes->cluster, NODE_WAITING, NODE_ATTACHING)) {
			announced = true;
			progress_clear(&nodes->progress);
			log_note("recording %s to %s; %s%s", nodes_say_count(nodes, tracing).text,
				 files->path, request->duration ? "for " : "Ctrl-C stops",
				 request->duration ? format_duration(request->duration).text : "");
		}
		progress_show(&nodes->progress, "%s attached, %s",
			      nodes_say_count(nodes, tracing).text,
			      format_bytes(files->bytes).text);
	}
	if (rc == 0)
		rc = nodes_finish(nodes, err);
	if (rc == 0)
		rc = node_files_join(files, err);
	if (rc == 0)
		log_note("wrote %s: %s from %s.", files->path, format_bytes(files->bytes).text,
			 nodes_say_count(nodes, nodes_traced(nodes)).text);
	return rc < 0 || *files->failure.text ? STATUS_FAILED : STATUS_DONE;
}

int record_nodes(const struct record_request *request, char **argv, struct error *err)
{
	struct nodes nodes = { 0 };
	int status = nodes_open(&nodes, &request->nodes, err);

	if (status == STATUS_DONE)
		status = gather(&nodes, request, argv, err);
	nodes_close(&nodes, nodes.files.bytes > 0);
	return status;
}
