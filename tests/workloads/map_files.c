/* Maps the start of each file that is named as code, whatever it holds, and waits for a line. */
#include <fcntl.h>
#include <sys/mman.h>

#include "workload.h"

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		int fd = open(argv[i], O_RDONLY);

		REQUIRE(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) != MAP_FAILED);
	}
	pause_at("mapped");
	return 0;
}
