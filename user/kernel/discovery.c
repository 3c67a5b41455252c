#include "kernel/discovery.h"

#include <errno.h>

#include "discovery.skel.h"

int discovery_load(struct discovery_bpf **bpf, struct kernel *kernel, struct error *err)
{
	if (*bpf)
		return 0;
	*bpf = discovery_bpf__open();
	if (!*bpf)
		return error_set_errno(err, errno,
				       "cannot open the BPF program that finds libraries");
	return kernel_load(kernel, (*bpf)->obj, err);
}

int discovery_attach(struct discovery_bpf *bpf, struct kernel *kernel, struct error *err)
{
	return kernel_attach(kernel, bpf->obj, "on_mmap_exit", SOURCE_PROCESS,
			     TRACEPOINT_SYSCALL_EXIT, err);
}

void discovery_free(struct discovery_bpf *bpf)
{
	discovery_bpf__destroy(bpf);
}
