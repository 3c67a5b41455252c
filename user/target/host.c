#include "target/host.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/timex.h>

#include "base/clock.h"
#include "base/text.h"
#include "target/memory.h"

static void read_line(const char *path, char *to, size_t size)
{
	struct buffer text = { 0 };

	read_small_file(&text, size, "%s", path);
	text_copy(to, size, buffer_text(&text));
	to[strcspn(to, "\n")] = '\0';
	buffer_free(&text);
}

void host_describe(struct host *host)
{
	struct timex clock = { 0 };
	int64_t seconds, rest;
	char offsets[80];

	uname(&host->names);
	read_line("/proc/sys/kernel/random/boot_id", host->boot_id, sizeof(host->boot_id));
	read_line("/sys/module/nvidia/version", host->nvidia_driver, sizeof(host->nvidia_driver));
	host->clock_uncertainty = adjtimex(&clock) < 0 || (clock.status & STA_UNSYNC)
					  ? -1
					  : clock.maxerror * NS_PER_US;
	read_line("/proc/self/timens_offsets", offsets, sizeof(offsets));
	host->monotonic_offset =
		sscanf(offsets, "monotonic %" SCNd64 " %" SCNd64, &seconds, &rest) == 2
			? seconds * NS_PER_S + rest
			: 0;
}
