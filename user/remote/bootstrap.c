#include "remote/bootstrap.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "remote/channel.h"

/*
 * One compound command, which the shell reads whole before it runs any of it. The copy has no name
 * by the time that it is written, so no way of ending leaves a file behind.
 */
static const char script[] =
	"{\n"
	"say() { printf '" MESSAGE_MARK_FOR_PRINTF "%s%08x%s' \"$1\" \"${#2}\" \"$2\"; }\n"
	"fits() { [ \"$(\"$@\" agent --version 2>/dev/null </dev/null)\" = \"$version\" ]; }\n"
	"start() {\n"
	"	if [ \"$(id -u)\" != 0 ] && fits sudo -n \"$1\"; then sudo -n \"$1\" agent\n"
	"	else \"$1\" agent; fi\n"
	"	exit\n"
	"}\n"
	"installed=$(command -v sidelight) && fits \"$installed\" && start \"$installed\"\n"
	"copy=\n"
	"for place in \"${TMPDIR:-/tmp}\" /dev/shm /var/tmp \"$HOME\"; do\n"
	"	file=$(mktemp \"$place/sidelight.XXXXXX\" 2>/dev/null) || continue\n"
	"	chmod 700 \"$file\" && [ -x \"$file\" ] && exec 3<\"$file\" && copy=/proc/$$/fd/3\n"
	"	rm -f \"$file\"\n"
	"	[ \"$copy\" ] && break\n"
	"done\n"
	"[ \"$copy\" ] || {\n"
	"	say R 'it lacks this release of Sidelight, and has no directory in which a copy could run.\n"
	"Install Sidelight there.'\n"
	"	exit 1\n"
	"}\n"
	"say N \"$(uname -m)\"\n"
	"limit=; command -v timeout >/dev/null && limit='timeout 300'\n"
	"$limit head -c \"$size\" >\"$copy\" && [ \"$(wc -c <\"$copy\")\" -eq \"$size\" ] || exit\n"
	"fits \"$copy\" && start \"$copy\"\n"
	"say R \"the copy of Sidelight that was sent does not run there: $(\"$copy\" --version 2>&1 </dev/null)\n"
	"Use the static build, or install Sidelight there.\"\n"
	"exit 1\n"
	"}\n";

int own_binary_map(struct own_binary *binary, struct error *err)
{
	int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC), failure;
	void *data = MAP_FAILED;
	struct stat status;

	if (fd >= 0 && fstat(fd, &status) == 0)
		data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	failure = errno;
	close_once(&fd);
	if (data == MAP_FAILED)
		return error_set_errno(err, failure, "cannot read Sidelight's own binary");
	*binary = (struct own_binary){ data, (size_t)status.st_size };
	return 0;
}

void own_binary_unmap(struct own_binary *binary)
{
	if (binary->data)
		munmap((void *)binary->data, binary->size);
	*binary = (struct own_binary){ 0 };
}

void bootstrap_script(struct buffer *out, const struct own_binary *binary)
{
	buffer_printf(out, "version='" AGENT_VERSION "' size=%zu\n%s", binary->size, script);
}
