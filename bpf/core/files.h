/* From a descriptor to a file, and from a file to its path as the task sees it. */
#pragma once

#include "core.h"

#define PATH_DEPTH 40

/* The files whose paths user space holds. It keeps a table with the same slots. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, FILE_SLOTS);
	__type(key, __u32);
	__type(value, __u64);
} named_files SEC(".maps") __weak;

static __always_inline struct file *file_of(struct task_struct *task, __u32 fd)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file = NULL;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}

/* NULL for any other file, and reading through that gives zeros. */
static __always_inline struct sock *sock_of(struct file *file)
{
	struct socket *socket = BPF_CORE_READ(file, private_data);

	if (BPF_CORE_READ(file, f_inode, i_sb, s_magic) != SOCKFS_MAGIC)
		return NULL;
	return BPF_CORE_READ(socket, sk);
}

static __always_inline void read_peer(struct file *file, struct socket_peer *peer)
{
	struct sock *sock = sock_of(file);

	peer->family = sock ? BPF_CORE_READ(sock, __sk_common.skc_family) : 0;
	peer->port = 0;
	if (peer->family == AF_INET)
		bpf_core_read(peer->address, sizeof(__be32), &sock->__sk_common.skc_daddr);
	else if (peer->family == AF_INET6 && bpf_core_field_exists(sock->__sk_common.skc_v6_daddr))
		bpf_core_read(peer->address, sizeof(peer->address),
			      &sock->__sk_common.skc_v6_daddr);
	else
		return;
	peer->port = BPF_CORE_READ(sock, __sk_common.skc_dport);
}

/* Never 0. It changes when the file is renamed or connected, and when its dentry is reused. */
static __always_inline __u64 file_key(struct file *file)
{
	const __u64 odd = 0x9e3779b97f4a7c15;
	struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
	struct sock *sock = sock_of(file);
	__u64 key = (__u64)dentry ^ (sock ? BPF_CORE_READ(sock, __sk_common.skc_dport) : 0);

	key = (key ^ BPF_CORE_READ(dentry, d_name.hash_len)) * odd;
	key = (key ^ (__u64)BPF_CORE_READ(file, f_path.mnt)) * odd;
	key = (key ^ BPF_CORE_READ(file, f_inode, i_ino)) * odd;
	return (key >> 8) | 1ULL << 63;
}

/* bpf_d_path() is not allowed in tracepoints. */
static __always_inline void read_path(struct task_struct *task, struct file *file,
				      struct reversed_path *path)
{
	const __u32 mount_at = bpf_core_field_offset(struct mount, mnt);
	struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry), *parent;
	struct dentry *root = BPF_CORE_READ(task, fs, root.dentry);
	struct mount *mount = (void *)BPF_CORE_READ(file, f_path.mnt) - mount_at, *above;
	struct mount *root_mount = (void *)BPF_CORE_READ(task, fs, root.mnt) - mount_at;
	/* Kept in memory, where the verifier does not follow its every possible value. */
	volatile __u16 *size = &path->size;

	path->inode = BPF_CORE_READ(file, f_inode, i_ino);
	path->magic = BPF_CORE_READ(file, f_inode, i_sb, s_magic);
	path->rooted = 0;
	*size = 0;
	for (int step = 0; step < PATH_DEPTH; step++) {
		__u64 at = *size;
		long length;

		if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
			above = BPF_CORE_READ(mount, mnt_parent);
			if (above == mount ||
			    !(((__u64)mount ^ (__u64)root_mount) | ((__u64)dentry ^ (__u64)root))) {
				path->rooted = 1;
				return;
			}
			dentry = BPF_CORE_READ(mount, mnt_mountpoint);
			mount = above;
			continue;
		}
		if (at >= PATH_SIZE)
			return;
		length = bpf_probe_read_kernel_str(path->names + at, PATH_NAME_SIZE,
						   BPF_CORE_READ(dentry, d_name.name));
		if (length < 0)
			return;
		*size = at + length;
		parent = BPF_CORE_READ(dentry, d_parent);
		if (parent == dentry)
			return;
		dentry = parent;
	}
}
