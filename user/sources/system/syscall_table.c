#include "sources/system/syscall_table.h"

#include <errno.h>
#include <sys/syscall.h>

#include "base/memory.h"

static const char *const names[] = {
#include "syscall_names.inc"
};

/* clang-format off */
#define MOVES_BYTES     { SHAPE_IO, { .fd_argument = 1, .returns_bytes = 1 } }
#define TAKES_FD        { SHAPE_FILE, { .fd_argument = 1 } }
#define TAKES_PATH(at)  { SHAPE_FILE, { .path_argument = (at) } }
#define OPENS(at)       { SHAPE_FILE, { .path_argument = (at), .returns_fd = 1 } }
#define POLLS           { SHAPE_SELECT, { .fd_argument = 3, .polls = 1 } }
#define ERROR(name)     { -(name), #name }
/* clang-format on */

static const struct syscall_description descriptions[SYSCALL_SLOTS] = {
	[SYS_read] = MOVES_BYTES,
	[SYS_write] = MOVES_BYTES,
	[SYS_pread64] = MOVES_BYTES,
	[SYS_pwrite64] = MOVES_BYTES,
	[SYS_readv] = MOVES_BYTES,
	[SYS_writev] = MOVES_BYTES,
	[SYS_preadv] = MOVES_BYTES,
	[SYS_pwritev] = MOVES_BYTES,
	[SYS_preadv2] = MOVES_BYTES,
	[SYS_pwritev2] = MOVES_BYTES,
	[SYS_recvfrom] = MOVES_BYTES,
	[SYS_sendto] = MOVES_BYTES,
	[SYS_recvmsg] = MOVES_BYTES,
	[SYS_sendmsg] = MOVES_BYTES,
	[SYS_getdents64] = MOVES_BYTES,
	[SYS_sendfile] = MOVES_BYTES,
	[SYS_splice] = MOVES_BYTES,
	[SYS_copy_file_range] = MOVES_BYTES,
	[SYS_fsync] = TAKES_FD,
	[SYS_fdatasync] = TAKES_FD,
	[SYS_sync_file_range] = TAKES_FD,
	[SYS_fstat] = TAKES_FD,
	[SYS_fstatfs] = TAKES_FD,
	[SYS_ftruncate] = TAKES_FD,
	[SYS_fallocate] = TAKES_FD,
	[SYS_fadvise64] = TAKES_FD,
	[SYS_readahead] = TAKES_FD,
	[SYS_flock] = { SHAPE_LOCK, { .fd_argument = 1 } },
	[SYS_fcntl] = { SHAPE_LOCK, { .fd_argument = 1 } },
	[SYS_lseek] = TAKES_FD,
	[SYS_connect] = { SHAPE_FILE, { .fd_argument = 1, .connects = 1 } },
	[SYS_accept] = TAKES_FD,
	[SYS_accept4] = TAKES_FD,
	[SYS_recvmmsg] = TAKES_FD,
	[SYS_sendmmsg] = TAKES_FD,
	[SYS_syncfs] = TAKES_FD,
	[SYS_newfstatat] = TAKES_PATH(2),
	[SYS_statx] = TAKES_PATH(2),
	[SYS_unlinkat] = TAKES_PATH(2),
	[SYS_mkdirat] = TAKES_PATH(2),
	[SYS_readlinkat] = TAKES_PATH(2),
	[SYS_faccessat] = TAKES_PATH(2),
	[SYS_renameat2] = TAKES_PATH(2),
	[SYS_statfs] = TAKES_PATH(1),
	[SYS_truncate] = TAKES_PATH(1),
	[SYS_chdir] = TAKES_PATH(1),
	[SYS_openat] = OPENS(2),
	[SYS_openat2] = OPENS(2),
	[SYS_ioctl] = { SHAPE_IOCTL, { .fd_argument = 1 } },
	[SYS_futex] = { SHAPE_FUTEX },
	[SYS_ppoll] = POLLS,
	[SYS_epoll_pwait] = { SHAPE_EPOLL },
	[SYS_pselect6] = { SHAPE_SELECT, { .sleeps = 1 } },
	[SYS_nanosleep] = { SHAPE_PLAIN, { .sleeps = 1 } },
	[SYS_clock_nanosleep] = { SHAPE_PLAIN, { .sleeps = 1 } },
#ifdef SYS_open
	[SYS_poll] = POLLS,
	[SYS_epoll_wait] = { SHAPE_EPOLL },
	[SYS_select] = { SHAPE_SELECT, { .sleeps = 1 } },
	[SYS_open] = OPENS(1),
	[SYS_creat] = OPENS(1),
	[SYS_stat] = TAKES_PATH(1),
	[SYS_lstat] = TAKES_PATH(1),
	[SYS_access] = TAKES_PATH(1),
	[SYS_readlink] = TAKES_PATH(1),
	[SYS_unlink] = TAKES_PATH(1),
	[SYS_mkdir] = TAKES_PATH(1),
	[SYS_rmdir] = TAKES_PATH(1),
	[SYS_rename] = TAKES_PATH(1),
#endif
};

/* clang-format off */
const struct enum_name syscall_errors[] = {
	ERROR(EPERM), ERROR(ENOENT), ERROR(ESRCH), ERROR(EINTR), ERROR(EIO), ERROR(ENXIO),
	ERROR(E2BIG), ERROR(ENOEXEC), ERROR(EBADF), ERROR(ECHILD), ERROR(EAGAIN), ERROR(ENOMEM),
	ERROR(EACCES), ERROR(EFAULT), ERROR(ENOTBLK), ERROR(EBUSY), ERROR(EEXIST), ERROR(EXDEV),
	ERROR(ENODEV), ERROR(ENOTDIR), ERROR(EISDIR), ERROR(EINVAL), ERROR(ENFILE), ERROR(EMFILE),
	ERROR(ENOTTY), ERROR(ETXTBSY), ERROR(EFBIG), ERROR(ENOSPC), ERROR(ESPIPE), ERROR(EROFS),
	ERROR(EMLINK), ERROR(EPIPE), ERROR(EDOM), ERROR(ERANGE), ERROR(EDEADLK),
	ERROR(ENAMETOOLONG), ERROR(ENOLCK), ERROR(ENOSYS), ERROR(ENOTEMPTY), ERROR(ELOOP),
	ERROR(ENOMSG), ERROR(EIDRM), ERROR(ENODATA), ERROR(ETIME), ERROR(EPROTO),
	ERROR(EOVERFLOW), ERROR(ENOTSOCK), ERROR(EDESTADDRREQ), ERROR(EMSGSIZE),
	ERROR(EPROTOTYPE), ERROR(ENOPROTOOPT), ERROR(EPROTONOSUPPORT), ERROR(ESOCKTNOSUPPORT),
	ERROR(EOPNOTSUPP), ERROR(EPFNOSUPPORT), ERROR(EAFNOSUPPORT), ERROR(EADDRINUSE),
	ERROR(EADDRNOTAVAIL), ERROR(ENETDOWN), ERROR(ENETUNREACH), ERROR(ENETRESET),
	ERROR(ECONNABORTED), ERROR(ECONNRESET), ERROR(ENOBUFS), ERROR(EISCONN), ERROR(ENOTCONN),
	ERROR(ESHUTDOWN), ERROR(ETOOMANYREFS), ERROR(ETIMEDOUT), ERROR(ECONNREFUSED),
	ERROR(EHOSTDOWN), ERROR(EHOSTUNREACH), ERROR(EALREADY), ERROR(EINPROGRESS), ERROR(ESTALE),
	ERROR(EREMOTEIO), ERROR(EDQUOT), ERROR(ENOMEDIUM), ERROR(EMEDIUMTYPE), ERROR(ECANCELED),
	ERROR(ENOKEY), ERROR(EKEYEXPIRED), ERROR(EKEYREVOKED), ERROR(EKEYREJECTED),
	ERROR(EOWNERDEAD), ERROR(ENOTRECOVERABLE), ERROR(ERFKILL),
	/* The kernel's own, for a call that a signal interrupted; a program never sees them. */
	{ -512, "ERESTARTSYS" }, { -513, "ERESTARTNOINTR" }, { -514, "ERESTARTNOHAND" },
	{ -516, "ERESTART_RESTARTBLOCK" },
	{ 0 },
};
/* clang-format on */

const struct enum_name futex_operations[] = {
	{ 0, "wait" },	       { 1, "wake" },
	{ 3, "requeue" },      { 4, "cmp_requeue" },
	{ 5, "wake_op" },      { 6, "lock_pi" },
	{ 7, "unlock_pi" },    { 9, "wait_bitset" },
	{ 10, "wake_bitset" }, { 0 },
};

const char *syscall_name(int number)
{
	return number >= 0 && (size_t)number < ARRAY_SIZE(names) ? names[number] : NULL;
}

const struct syscall_description *syscall_describe(int number)
{
	return &descriptions[number];
}
