#include "sources/verbs/kernel.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "rdma.skel.h"

static const struct {
	const char *path, *prefix;
} modules[RDMA_MODULE_COUNT] = {
	{ "/sys/module/ib_core", "mr_" },
	{ "/sys/module/rdma_cm", "cm_" },
};

/* clang-format off */
static const struct enum_name cm_events[] = {
	{ 0, "ADDR_RESOLVED" }, { 1, "ADDR_ERROR" }, { 2, "ROUTE_RESOLVED" }, { 3, "ROUTE_ERROR" },
	{ 4, "CONNECT_REQUEST" }, { 5, "CONNECT_RESPONSE" }, { 6, "CONNECT_ERROR" },
	{ 7, "UNREACHABLE" }, { 8, "REJECTED" }, { 9, "ESTABLISHED" }, { 10, "DISCONNECTED" },
	{ 11, "DEVICE_REMOVAL" }, { 12, "MULTICAST_JOIN" }, { 13, "MULTICAST_ERROR" },
	{ 14, "ADDR_CHANGE" }, { 15, "TIMEWAIT_EXIT" }, { 0 },
};

static const struct field fields[] = {
	FIELD(FIELD_DEVICE, VALUE_TEXT), FIELD(FIELD_ID, VALUE_UINT), FIELD(FIELD_QPN, VALUE_UINT),
	FIELD(FIELD_LOCAL, VALUE_TEXT), FIELD(FIELD_REMOTE, VALUE_TEXT), FIELD(FIELD_EVENT, VALUE_ENUM, cm_events),
	FIELD(FIELD_STATUS, VALUE_INT), FIELD(FIELD_BYTES, VALUE_UINT),
};

#define TYPE(name) [TRACEPOINT_##name] = { KIND_CALL, #name, "verbs", CATEGORY_KERNEL, EVENT_FIELDS(fields) },

static struct event_type types[] = { CM_TRACEPOINTS(TYPE) TYPE(mr_dereg) };
/* clang-format on */

struct address_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

static int attach_module(struct rdma_bpf *bpf, struct capture *capture, const char *prefix,
			 struct error *err)
{
	struct bpf_program *program = NULL;
	int rc;

	if (!bpf)
		return error_set_errno(err, errno, "cannot open the BPF programs");
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		event_type_bind(&types[i]);
	while ((program = bpf_object__next_program(bpf->obj, program)))
		bpf_program__set_autoload(program,
					  text_starts_with(bpf_program__name(program), prefix));
	rc = kernel_load(capture_kernel(capture), bpf->obj, err);
	while (rc >= 0 && (program = bpf_object__next_program(bpf->obj, program)))
		if (bpf_program__autoload(program))
			rc = kernel_attach(capture_kernel(capture), bpf->obj,
					   bpf_program__name(program), SOURCE_VERBS,
					   TRACEPOINT_EVENT, err);
	return rc;
}

void verbs_kernel_attach(struct verbs_kernel *kernel, struct capture *capture)
{
	struct error err;
	char *detail;

	for (int i = 0; i < RDMA_MODULE_COUNT; i++) {
		if (kernel->tried[i] || access(modules[i].path, F_OK) != 0)
			continue;
		kernel->tried[i] = true;
		kernel->bpf[i] = rdma_bpf__open();
		if (attach_module(kernel->bpf[i], capture, modules[i].prefix, &err) >= 0)
			continue;
		detail = xasprintf("the tracepoints of %s are not seen: %s",
				   path_basename(modules[i].path), err.text);
		capture_cover(capture, SOURCE_VERBS, STATE_FAILED, detail);
		free(detail);
	}
}

/* Empty unless it is an Internet address. */
static struct address_text format_address(const char *bytes)
{
	struct address_text out = { "" };
	char host[INET6_ADDRSTRLEN];
	union {
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} address;

	memcpy(&address, bytes, SOCKET_ADDRESS_SIZE);
	if (address.v4.sin_family == AF_INET)
		snprintf(out.text, sizeof(out.text), "%s:%u",
			 inet_ntop(AF_INET, &address.v4.sin_addr, host, sizeof(host)),
			 ntohs(address.v4.sin_port));
	else if (address.v6.sin6_family == AF_INET6)
		snprintf(out.text, sizeof(out.text), "[%s]:%u",
			 inet_ntop(AF_INET6, &address.v6.sin6_addr, host, sizeof(host)),
			 ntohs(address.v6.sin6_port));
	return out;
}

void verbs_kernel_record(struct capture *capture, const struct rdma_kernel_record *record)
{
	struct traced_process *owner = capture_find_process(capture, (pid_t)record->pid);
	struct address_text local = format_address(record->local);
	struct address_text remote = format_address(record->remote);
	struct event event =
		event_at(&types[record->head.detail], capture_time(capture, record->head.time));

	if (!owner)
		return;
	event_set_text(&event, FIELD_DEVICE, *record->device ? record->device : NULL);
	event_set_number(&event, FIELD_ID, record->id);
	if (record->qpn)
		event_set_number(&event, FIELD_QPN, record->qpn);
	event_set_text(&event, FIELD_LOCAL, *local.text ? local.text : NULL);
	event_set_text(&event, FIELD_REMOTE, *remote.text ? remote.text : NULL);
	if (record->head.detail == TRACEPOINT_cm_event_handler) {
		event_set_number(&event, FIELD_EVENT, record->event);
		event_set_number(&event, FIELD_STATUS, record->status);
	}
	if (record->bytes)
		event_set_number(&event, FIELD_BYTES, (int64_t)record->bytes);
	capture_emit(capture, owner->main_thread, &event);
}

void verbs_kernel_free(struct verbs_kernel *kernel)
{
	for (int i = 0; i < RDMA_MODULE_COUNT; i++)
		rdma_bpf__destroy(kernel->bpf[i]);
}
