/*
 * Serves a monitor's pages with libevent: /metrics and /healthz over TCP, and the control socket.
 * Connections are bounded in number, age and size, so that no client can take the descriptors or
 * the memory that the capture needs. It runs on the caller's thread.
 */
#pragma once

#include <sys/socket.h>

#include "monitor/monitor.h"

struct listen_address {
	struct sockaddr_storage address;
	socklen_t size;
};

/* IP:PORT, [IPv6]:PORT, localhost:PORT, or :PORT for all addresses. Port 0 is any free one. */
bool server_parse_address(const char *text, struct listen_address *address);

struct server;

/* Listens, and takes over SIGINT and SIGTERM. Nothing is answered until server_run(). */
int server_open(struct server **opened, struct monitor *monitor,
		const struct listen_address *address, struct error *err);
const char *server_address(const struct server *server);

/* Until one of those signals comes. */
void server_run(struct server *server);
void server_close(struct server *server);
