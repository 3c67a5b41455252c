#include "probes/notice.h"

#include <string.h>

#include "base/memory.h"

struct notice *notice_new(enum notice_kind kind, const char *path)
{
	size_t size = strlen(path) + 1;
	struct notice *notice = xcalloc(1, sizeof(*notice) + size);

	notice->kind = kind;
	notice->group = -1;
	memcpy(notice->path, path, size);
	return notice;
}

const char *probe_group_name(enum probe_group group)
{
	static const char *const names[GROUP_COUNT] = { "rare", "wait", "hot" };

	return names[group];
}
