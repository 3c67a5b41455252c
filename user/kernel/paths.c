#include "kernel/paths.h"

#include <arpa/inet.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

const char *path_text(const struct reversed_path *path, char text[PATH_TEXT_SIZE])
{
	size_t size = MIN(path->size, sizeof(path->names));
	const char *first = size ? path->names : "";
	char *to = text;

	if (!path->rooted && (path->magic == PIPEFS_MAGIC || path->magic == SOCKFS_MAGIC)) {
		snprintf(text, PATH_TEXT_SIZE, "%s:[%llu]",
			 path->magic == PIPEFS_MAGIC ? "pipe" : "socket", path->inode);
		return text;
	}
	if (!path->rooted && strlen(first) + 1 == size) {
		snprintf(text, PATH_TEXT_SIZE, "%s%s",
			 path->magic == ANON_INODE_FS_MAGIC ? "anon_inode:" : "/", first);
		return text;
	}
	to = stpcpy(to, !path->rooted ? "..." : size ? "" : "/");
	while (size) {
		size_t start = size - 1;

		while (start && path->names[start - 1])
			start--;
		*to++ = '/';
		to = mempcpy(to, path->names + start, size - 1 - start);
		size = start;
	}
	*to = '\0';
	return text;
}

char *peer_text(const struct socket_peer *peer)
{
	char address[INET6_ADDRSTRLEN];
	struct in6_addr six;

	memcpy(&six, peer->address, sizeof(six));
	if (peer->port && peer->family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&six))
		return xasprintf("%s:%u",
				 inet_ntop(AF_INET, &six.s6_addr[12], address, sizeof(address)),
				 ntohs(peer->port));
	if (!peer->port || !inet_ntop(peer->family, peer->address, address, sizeof(address)))
		return NULL;
	return xasprintf(peer->family == AF_INET6 ? "[%s]:%u" : "%s:%u", address,
			 ntohs(peer->port));
}
