/* The tracepoints of the kernel's RDMA modules, each attached once its module is loaded. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "rdma.skel.h"
#include "sources/verbs/verbs.h"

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

enum { AT_DEVICE, AT_ID, AT_QPN, AT_LOCAL, AT_REMOTE, AT_EVENT, AT_STATUS, AT_BYTES };

static const struct field fields[] = {
	{ "device", VALUE_TEXT }, { "id", VALUE_UINT }, { "qpn", VALUE_UINT }, { "local", VALUE_TEXT },
	{ "remote", VALUE_TEXT }, { "event", VALUE_ENUM, cm_events }, { "status", VALUE_INT },
	{ "bytes", VALUE_UINT },
};

#define TYPE(name) [TRACEPOINT_##name] = { KIND_CALL, #name, "verbs", "kernel", EVENT_FIELDS(fields) },

static const struct event_type types[] = { CM_TRACEPOINTS(TYPE) TYPE(mr_dereg) };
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
	while ((program = bpf_object__next_program(bpf->obj, program)))
		bpf_program__set_autoload(program,
					  text_starts_with(bpf_program__name(program), prefix));
	rc = capture_load_bpf(capture, bpf->obj, err);
	while (rc >= 0 && (program = bpf_object__next_program(bpf->obj, program)))
		if (bpf_program__autoload(program))
			rc = capture_attach(capture, program, SOURCE_VERBS, err);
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
		capture_cover(capture, SOURCE_VERBS, "failed", detail);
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
	bool has_event = record->head.detail == TRACEPOINT_cm_event_handler;
	struct event event = {
		.type = &types[record->head.detail],
		.ts = capture_time(capture, record->head.time),
		.absent = !record->device[0] << AT_DEVICE | !record->qpn << AT_QPN |
			  !local.text[0] << AT_LOCAL | !remote.text[0] << AT_REMOTE |
			  !has_event << AT_EVENT | !has_event << AT_STATUS |
			  !record->bytes << AT_BYTES,
		.values = { [AT_DEVICE].text = record->device,
			    [AT_ID].u = record->id,
			    [AT_QPN].u = record->qpn,
			    [AT_LOCAL].text = local.text,
			    [AT_REMOTE].text = remote.text,
			    [AT_EVENT].i = record->event,
			    [AT_STATUS].i = record->status,
			    [AT_BYTES].u = record->bytes },
	};

	if (!owner)
		return;
	event.thread = &owner->main_thread->thread;
	capture_emit(capture, &event);
}

void verbs_kernel_free(struct verbs_kernel *kernel)
{
	for (int i = 0; i < RDMA_MODULE_COUNT; i++)
		rdma_bpf__destroy(kernel->bpf[i]);
}
