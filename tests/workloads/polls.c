/* Waits in poll three times, inside one NVTX range and around a mark. */
#include <poll.h>

#include "workload.h"

/* The test defines them, by compiling with -include nvtx3/nvToolsExt.h. */
int nvtxRangePushA(const char *message);
int nvtxRangePop(void);
void nvtxMarkA(const char *message);

int main(void)
{
	nvtxRangePushA("outer");
	nvtxMarkA("mark");
	for (int i = 0; i < 3; i++)
		REQUIRE(poll(NULL, 0, 2) == 0);
	nvtxRangePop();
	return 0;
}
