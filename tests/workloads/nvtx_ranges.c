/*
 * Makes NVTX ranges through NVIDIA's libnvToolsExt.
 *
 *   kinds     one of each kind, with every kind of name
 *   epochs    three epochs of 2, 3 and 4 steps, with copies of known sizes in and between them
 *   flood N   N pairs of nested ranges, between two pauses
 *   leave     pauses inside a range, and exits there
 */
#include <string.h>
#include <wchar.h>

#include "cuda_runtime.h"
#include "workload.h"

struct attributes {
	uint16_t version, size;
	uint32_t category;
	int32_t color_type;
	uint32_t color;
	int32_t payload_type, reserved;
	uint64_t payload;
	int32_t message_type;
	const void *message;
};

int nvtxRangePushA(const char *message);
int nvtxRangePushW(const wchar_t *message);
int nvtxRangePushEx(const struct attributes *attributes);
int nvtxDomainRangePushEx(void *domain, const struct attributes *attributes);
int nvtxRangePop(void);
int nvtxDomainRangePop(void *domain);
uint64_t nvtxRangeStartA(const char *message);
void nvtxRangeEnd(uint64_t id);
void nvtxMarkA(const char *message);

/* Far from anything that the program reads, so that its page is never faulted in. */
static const char untouched[1 << 20] = { [1 << 19] = 'c', 'o', 'l', 'd' };

static void kinds(void)
{
	struct attributes narrow = { 3, sizeof(narrow), .message_type = 1, .message = "ex" };
	struct attributes wide = { 3, sizeof(wide), .message_type = 2, .message = L"ex\u00df" };
	char huge[1000] = "";
	uint64_t first, second;

	nvtxRangePop();
	nvtxRangePushA("outer");
	nvtxRangePushW(L"wide \u4e16");
	nvtxRangePop();
	nvtxRangePushEx(&narrow);
	nvtxDomainRangePushEx(NULL, &wide);
	nvtxDomainRangePop(NULL);
	nvtxRangePop();
	first = nvtxRangeStartA("alone");
	nvtxRangePop();
	nvtxRangeEnd(first);
	first = nvtxRangeStartA("one of two");
	second = nvtxRangeStartA("two of two");
	nvtxRangeEnd(second);
	nvtxRangeEnd(first);
	nvtxMarkA("a \"mark\"\n\x1b");
	nvtxMarkA(memset(huge, 'x', sizeof(huge) - 1));
	nvtxMarkA(untouched + (1 << 19));
	nvtxMarkA((const char *)8);
}

static void copy(size_t bytes)
{
	cudaMemcpyAsync(NULL, NULL, bytes, cudaMemcpyHostToDevice, NULL);
}

static void epochs(void)
{
	for (int epoch = 1; epoch <= 3; epoch++) {
		copy(epoch);
		cudaProfilerStart();
		nvtxRangePushA("epoch");
		for (int step = 0; step <= epoch; step++) {
			nvtxRangePushA("iteration");
			copy(100 * epoch + step);
			nvtxRangePop();
		}
		nvtxRangePop();
		cudaProfilerStop();
	}
	copy(4);
}

static void flood(long count)
{
	pause_at("ready");
	while (count--) {
		nvtxRangePushA("outer");
		nvtxRangePushA("inner");
		nvtxRangePop();
		nvtxRangePop();
	}
	pause_at("done");
	nvtxRangePushA("after");
	nvtxRangePop();
}

int main(int argc, char **argv)
{
	REQUIRE(argc >= 2);
	if (strcmp(argv[1], "kinds") == 0)
		kinds();
	if (strcmp(argv[1], "epochs") == 0)
		epochs();
	if (strcmp(argv[1], "flood") == 0)
		flood(strtol(argv[2], NULL, 10));
	if (strcmp(argv[1], "leave") == 0) {
		nvtxRangePushA("unfinished");
		pause_at("inside");
	}
	return 0;
}
