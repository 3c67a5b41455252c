/*
 * The source torch-nccl. PyTorch polls the GPU for the start and the end of each collective, so
 * watching those polls shows the GPU's progress with nothing injected.
 */
#include <bpf/bpf.h>
#include <errno.h>

#include "base/text.h"
#include "sources/registry.h"
#include "sources/torch/pending_works.h"
#include "sources/torch/work_sites.h"
#include "works.skel.h"

struct works {
	struct capture *capture;
	struct works_bpf *bpf;
	struct map processes; /* struct pending_works, by image */

	/* The prober's thread fills in a spec before any probe has it, and never changes it. */
	struct work_spec specs[WORK_SPECS];
	uint32_t spec_count;
	struct work_search search;
};

static int load(void *state, struct capture *capture, struct error *err)
{
	struct works *works = state;
	struct works_bpf *bpf = works->bpf = works_bpf__open();

	works->capture = capture;
	if (!bpf)
		return error_set_errno(err, errno, "cannot open the BPF programs of collectives");
	kernel_prepare_uprobes(
		capture_kernel(capture),
		(struct uprobe_program){ bpf->progs.work_multi, bpf->progs.work_single });
	return kernel_load(capture_kernel(capture), bpf->obj, err);
}

static void take_symbol(void *state, struct binary *binary, const struct symbol *symbol)
{
	work_search_symbol(&((struct works *)state)->search, symbol);
}

static bool find_spec(struct works *works, const struct work_spec *spec, uint32_t *index)
{
	for (*index = 0; *index < works->spec_count; ++*index) {
		if (works->specs[*index].role == spec->role &&
		    memcmp(works->specs[*index].operands, spec->operands, sizeof(spec->operands)) ==
			    0)
			return true;
	}
	if (bpf_map_update_elem(bpf_map__fd(works->bpf->maps.work_specs), index, spec, BPF_ANY) !=
	    0)
		return false;
	works->specs[works->spec_count++] = *spec;
	return true;
}

static void find_sites(void *state, struct binary *binary, struct site_list *sites)
{
	struct works *works = state;
	work_probes probes = { 0 };
	const char *unknown = work_search_finish(&works->search, binary, &probes);
	char *note;

	vec_for_each(probe, &probes) {
		struct custom_site site = { SOURCE_TORCH_NCCL,
					    GROUP_WAIT,
					    probe->address,
					    .exact = probe->at_exit,
					    .multi = works->bpf->progs.work_multi,
					    .single = works->bpf->progs.work_single };

		if (!find_spec(works, &probe->spec, &site.cookie)) {
			site_add_note(sites, SOURCE_TORCH_NCCL, STATE_FAILED,
				      "too many different builds of PyTorch are in use");
			break;
		}
		site_add_custom(sites, &site);
	}
	if (unknown) {
		note = xasprintf(
			"this release's %s is not understood, so its collectives are not seen to start or complete",
			unknown);
		site_add_note(sites, SOURCE_TORCH_NCCL, STATE_FAILED, note);
		free(note);
	}
	vec_free(&probes);
	works->search = (struct work_search){ 0 };
}

static struct pending_works *pending_of(struct works *works, struct traced_process *process)
{
	struct pending_works *pending =
		map_obtain_id(&works->processes, process->image, sizeof(*pending), NULL);

	pending->capture = works->capture;
	pending->process = process;
	return pending;
}

static void take_record(void *state, struct traced_thread *thread, const struct record *head,
			size_t size)
{
	struct works *works = state;

	if (!thread->process->ended)
		pending_works_take(pending_of(works, thread->process), thread,
				   &works->specs[head->detail % WORK_SPECS],
				   (const struct work_record *)head);
}

static void take_event(void *state, struct traced_thread *thread, const struct event *event)
{
	struct works *works = state;

	if (event_is(event, CLASS_NCCL) && !(event->flags & EVENT_OPEN) &&
	    !thread->process->ended &&
	    event_is(event, CLASS_COLLECTIVE | CLASS_P2P | CLASS_NCCL_GROUP))
		pending_works_note_nccl(pending_of(works, thread->process), thread, event);
}

static void on_pause(void *state, struct traced_process *process, enum source_id source,
		     int64_t time)
{
	struct pending_works *pending =
		map_find_id(&((struct works *)state)->processes, process->image);

	if (pending && source == SOURCE_TORCH_NCCL)
		pending_works_cut(pending, time);
}

static void on_thread_end(void *state, struct traced_thread *thread, int64_t time)
{
	struct pending_works *pending =
		map_find_id(&((struct works *)state)->processes, thread->process->image);

	if (pending)
		pending_works_end_thread(pending, thread);
}

static void on_process_end(void *state, struct traced_process *process, int64_t time)
{
	struct works *works = state;
	struct pending_works *pending = map_find_id(&works->processes, process->image);

	if (!pending)
		return;
	pending_works_cut(pending, time);
	pending_works_free(pending);
	map_remove(&works->processes, pending);
}

static void checkpoint(void *state, int64_t now, bool last)
{
	struct pending_works *pending;

	map_for_each(pending, &((struct works *)state)->processes)
		pending_works_list(pending, now);
}

static void free_works(void *state)
{
	struct works *works = state;
	struct pending_works *pending;

	map_for_each(pending, &works->processes)
		pending_works_free(pending);
	map_clear(&works->processes);
	works_bpf__destroy(works->bpf);
}

static const struct module work_module = {
	.name = "works",
	.state_size = sizeof(struct works),
	.load = load,
	.free = free_works,
	.symbol = take_symbol,
	.find_sites = find_sites,
	.first_record = RECORD_WORK,
	.last_record = RECORD_WORK,
	.record = take_record,
	.emitted = take_event,
	.paused = on_pause,
	.thread_ended = on_thread_end,
	.process_ended = on_process_end,
	.checkpoint = checkpoint,
};

static const struct api_table work_table = { .source = SOURCE_TORCH_NCCL,
					     .flags = API_GPU_JOBS_ONLY };

const struct source torch_nccl_source = {
	.name = "torch-nccl",
	.alias = "torch",
	.by_default = true,
	.tables = { &work_table },
	.modules = { &work_module },
};
