#include "capture/module_list.h"

#include "capture/budget.h"
#include "capture/cost.h"
#include "capture/own_modules.h"
#include "capture/state.h"
#include "kernel/discovery.h"

/* Besides the sources': the cost, the budget, life, deaths, code, jobs and an extra one. */
_Static_assert(7 + (SOURCE_COUNT * SOURCE_MODULES) <= MAX_MODULES, "too many modules");

int modules_validate(const struct capture_options *options, struct error *err)
{
	int rc = 0;

	for (enum source_id source = 0; source < SOURCE_COUNT; source++) {
		const struct module *const *modules = options->registry[source]->modules;

		for (size_t i = 0; i < SOURCE_MODULES && modules[i] && rc == 0; i++)
			rc = modules[i]->validate ? modules[i]->validate(options, err) : 0;
	}
	return rc;
}

static bool has_module(const struct source *source, const struct module *module)
{
	for (size_t i = 0; i < SOURCE_MODULES; i++) {
		if (source->modules[i] == module)
			return true;
	}
	return false;
}

static bool works_without_bpf(const struct source *source)
{
	for (size_t i = 0; i < SOURCE_MODULES && source->modules[i]; i++) {
		if (!source->modules[i]->works_without_bpf)
			return false;
	}
	return source->modules[0];
}

static void add_module(struct capture *capture, const struct module *module)
{
	struct running_module *added = &capture->modules[capture->module_count];
	struct error err = { "" };

	if (!module || (capture->options->no_bpf && !module->works_without_bpf))
		return;
	for (const struct running_module *known = capture->modules; known < added; known++) {
		if (known->module == module)
			return;
	}
	capture->module_count++;
	*added = (struct running_module){ module, xcalloc(1, module->state_size) };
	if (module->load && !capture->options->no_bpf &&
	    module->load(added->state, capture, &err) < 0)
		added->failure = xstrdup(err.text);
}

static bool may_pause(const struct capture_options *options)
{
	for (enum source_id source = 0; source < SOURCE_COUNT; source++) {
		if (budget_pause_reason(options, source))
			return true;
	}
	return false;
}

static bool discovers_code(const struct capture *capture, const struct module *module)
{
	return capture_is_light(capture) ? module == &code_module : module->discovers_code;
}

static bool needs_discovery(const struct capture *capture)
{
	for (size_t i = 0; i < capture->module_count; i++) {
		if (discovers_code(capture, capture->modules[i].module) &&
		    !capture->modules[i].failure)
			return false;
	}
	return !capture->options->no_bpf;
}

/* Hooks run in this order. The first two count calls before another module drops them. */
int modules_load(struct capture *capture, struct error *err)
{
	const struct capture_options *options = capture->options;

	add_module(capture, &cost_module);
	if (may_pause(options))
		add_module(capture, &budget_module);
	add_module(capture, &process_module);
	add_module(capture, &death_module);
	if (capture_is_light(capture))
		add_module(capture, &code_module);
	for (enum source_id id = 0; id < SOURCE_COUNT; id++) {
		const struct source *source = options->registry[id];

		for (size_t i = 0;
		     i < SOURCE_MODULES && (source->always || capture_wants(capture, id)); i++)
			add_module(capture, source->modules[i]);
	}
	if (options->scope == SCOPE_JOBS)
		add_module(capture, &jobs_module);
	add_module(capture, options->extra_module);
	return needs_discovery(capture) ? discovery_load(&capture->discovery, &capture->kernel, err)
					: 0;
}

static void report_failure(struct capture *capture, struct running_module *running)
{
	log_warning("%s is not traced: %s", running->module->name, running->failure);
	running->failure[strcspn(running->failure, "\n")] = '\0';
	for (enum source_id id = 0; id < SOURCE_COUNT; id++) {
		if (capture_wants(capture, id) &&
		    has_module(capture->options->registry[id], running->module))
			capture_cover(capture, id, STATE_FAILED, running->failure);
	}
}

static void start_module(struct capture *capture, struct running_module *running)
{
	const struct module *module = running->module;
	struct error err = { "" };

	if (!running->failure && module->start && module->start(running->state, capture, &err) < 0)
		running->failure = xstrdup(err.text);
	if (running->failure) {
		report_failure(capture, running);
		return;
	}
	running->started = true;
	for (int type = module->first_record; module->record && type <= module->last_record; type++)
		capture->record_owners[type] = running;
}

static int start_discovery(struct capture *capture, struct error *err)
{
	int rc = discovery_load(&capture->discovery, &capture->kernel, err);

	return rc < 0 ? rc : discovery_attach(capture->discovery, &capture->kernel, err);
}

int modules_start(struct capture *capture, struct error *err)
{
	int rc = needs_discovery(capture) ? start_discovery(capture, err) : 0;

	for (size_t i = 0; i < capture->module_count && rc == 0; i++) {
		start_module(capture, &capture->modules[i]);
		if (!capture->discovery && needs_discovery(capture))
			rc = start_discovery(capture, err);
	}
	for (enum source_id id = 0; id < SOURCE_COUNT && capture->options->no_bpf; id++) {
		const struct source *source = capture->options->registry[id];

		if (capture_wants(capture, id) && !source->always && !works_without_bpf(source))
			capture_cover(capture, id, STATE_FAILED, "--no-bpf was given");
	}
	return rc;
}

void modules_free(struct capture *capture)
{
	while (capture->module_count) {
		struct running_module *running = &capture->modules[--capture->module_count];

		if (running->module->free)
			running->module->free(running->state);
		free(running->state);
		free(running->failure);
	}
	discovery_free(capture->discovery);
}
