/* Hosts and their captures, and which capture speaks for a process while several run at once. */
#include "base/text.h"
#include "job/model.h"
#include "trace/join.h"

static uint32_t sources_asked(const struct capture_info *info)
{
	const char *list =
		attribute_find(info->attributes, info->attribute_count, ATTRIBUTE_SOURCES);

	return list ? sources_listed(list) | sources_showing(CLASS_LIFE) : ALL_SOURCES;
}

static bool says(const struct capture_info *info, const char *key, const char *text)
{
	const char *value = attribute_find(info->attributes, info->attribute_count, key);

	return value && strcmp(value, text) == 0;
}

static struct job_capture *add_capture(struct model *model, uint32_t index, const char *name,
				       const char *boot_id)
{
	struct job_capture *capture =
		map_obtain_id(&model->captures, index, sizeof(*capture), NULL);
	struct buffer *key = &model->scratch;

	key->size = 0;
	buffer_add(key, name, strlen(name) + 1);
	buffer_add_text(key, boot_id);
	capture->host =
		map_obtain(&model->hosts, key->data, key->size, sizeof(*capture->host), NULL);
	capture->host->name = map_key(capture->host);
	capture->host->capture_count++;
	capture->end = INT64_MAX;
	capture->sources = ALL_SOURCES;
	return capture;
}

void model_read_from(struct model *model, const struct trace_reader *reader)
{
	model->reader = reader;
	for (size_t i = 0; i < trace_reader_file_count(reader); i++) {
		const struct file_status *file = trace_reader_file(reader, i);

		model->has_damaged_file |= file->cut || file->lost_capture;
	}
	for (size_t i = 0; i < trace_reader_capture_count(reader); i++) {
		const struct capture_status *status = trace_reader_capture(reader, i);
		const struct capture_info *info = status->info;
		struct job_capture *capture =
			add_capture(model, info->index, info->host, info->boot_id);
		struct job_host *host = capture->host;

		capture->status = status;
		capture->end = status->end;
		/* A monitor's capture is read while it runs, and is not expected to have an end. */
		capture->is_cut_off =
			!status->finished && !says(info, ATTRIBUTE_SCOPE, SCOPE_OF_MONITOR);
		capture->may_pause = !says(info, ATTRIBUTE_BUDGET, NO_BUDGET);
		capture->sources = sources_asked(info);
		host->clock_uncertainty =
			host->clock_uncertainty < 0 || info->clock_uncertainty < 0
				? -1
				: MAX(host->clock_uncertainty, info->clock_uncertainty);
		model->has_gpu_work |= capture_is_imported(info) &&
				       (capture->sources & sources_showing(CLASS_ON_GPU));
		model->captures_overlap |= host->capture_count > 1;
	}
}

struct job_capture *capture_of(struct model *model, const struct capture_info *info)
{
	struct job_capture *capture =
		map_find_id(&model->captures, model->reader ? info->index : 0);

	return capture ? capture : add_capture(model, 0, model->live_host, "");
}

int64_t model_clock_uncertainty(const struct model *model)
{
	uint64_t worst = 0, second = 0;
	const struct job_host *host;

	map_for_each(host, &model->hosts) {
		second = MAX(second, MIN(worst, (uint64_t)host->clock_uncertainty));
		worst = MAX(worst, (uint64_t)host->clock_uncertainty);
	}
	if (map_count(&model->hosts) < 2)
		return 0;
	return worst == UINT64_MAX ? -1 : (int64_t)(worst + second);
}

bool model_must_learn_ranks(const struct model *model)
{
	const struct job_capture *capture;

	map_for_each(capture, &model->captures) {
		const struct capture_info *info = capture->status->info;
		const char *version =
			attribute_find(info->attributes, info->attribute_count, ATTRIBUTE_VERSION);

		if (version &&
		    (text_starts_with(version, "0.1.") || text_starts_with(version, "0.2.")))
			return true;
	}
	return false;
}

/*
 * The first capture to give a source's event, of a process or of a whole host, speaks for that
 * source until it ends. What another misses of the source meanwhile is not missing.
 */
bool model_repeats(struct model *model, const struct event *event)
{
	bool omits = event->type->kind >= KIND_GAP;
	const char *source =
		omits ? event_text(event, FIELD_SOURCE, event->type->source) : event->type->source;
	struct job_capture *capture, **recorder;
	struct job_process *process;
	struct map *recorders;

	if (!model->captures_overlap || (omits && !event->thread))
		return false;
	capture = capture_of(model, event->capture);
	if (capture->host->capture_count < 2)
		return false;
	process = event->thread ? thread_of_event(model, event)->process : NULL;
	recorders = process ? &process->recorders : &capture->host->recorders;
	recorder = map_obtain_text(recorders, source, sizeof(void *), NULL);
	if (*recorder && *recorder != capture && (*recorder)->end >= event_end(event))
		return true;
	if (omits || *recorder == capture)
		return false;
	*recorder = capture;
	/*
	 * What that capture misses of the source is now missing. The one that shows it stays last.
	 */
	if (process && capture != process_capture(process) &&
	    event_end(event) <= process_capture(process)->end) {
		struct job_capture *last = process->captures.items[process->captures.count - 1];

		process->captures.items[process->captures.count - 1] = capture;
		*vec_add(&process->captures) = last;
	}
	return false;
}
