/* Loads the CUDA runtime named by its argument only when told to, then copies 1 to 100 bytes. */
#include <dlfcn.h>

#include "cuda_runtime.h"
#include "workload.h"

int main(int argc, char **argv)
{
	__typeof__(cudaMemcpyAsync) *copy;
	void *library;

	REQUIRE(argc == 2);
	pause_at("ready");
	library = dlopen(argv[1], RTLD_NOW);
	REQUIRE(library);
	copy = (__typeof__(copy))dlsym(library, "cudaMemcpyAsync");
	REQUIRE(copy);
	announce("loaded");
	while (!line_is_waiting())
		copy(NULL, NULL, 0, cudaMemcpyDefault, NULL);
	for (size_t bytes = 1; bytes <= 100; bytes++)
		copy(NULL, NULL, bytes, cudaMemcpyDefault, NULL);
	return 0;
}
