/*
 * Takes the probes off a file before it is written. A uprobe belongs to an inode and an offset, so
 * after `cp new.so lib.so` it would land in the middle of the new code, in every process.
 *
 * A guard holds all the links on one file, and a read lease on it. The kernel makes a writer wait
 * in open() until the lease is given up, which the guard does once those links are closed. Where
 * no lease can be had, it closes them on inotify's word of the first write.
 *
 * A thread of its own does this, so that a busy prober delays nobody. The functions are for the
 * prober's thread.
 */
#pragma once

#include "kernel/closer.h"
#include "target/binary.h"

struct write_guards;
struct write_guard;

/* How a guard hears of a write. */
enum guard_strength {
	GUARD_LEASED,	     /* every writer has to wait for it */
	GUARD_NOTIFIED,	     /* it has no lease, and hears of a writer at the first write */
	GUARD_LOCAL_ONLY,    /* other hosts can write to the file unheard */
	GUARD_WRITER_PRESENT /* the file is open for writing already, so nothing can be held back */
};

int write_guards_start(struct write_guards **started, struct closer *closer);
/* After every guard is released and the closer is idle. */
void write_guards_free(struct write_guards *guards);

/* It trips at once if the file has changed since `binary` was opened. Fails with an errno. */
int write_guard_new(struct write_guard **made, struct write_guards *guards,
		    const struct binary *binary);
/* Closes the links that are left. The file stays guarded until they are gone. */
void write_guard_release(struct write_guard *guard);

enum guard_strength write_guard_strength(const struct write_guard *guard);

/* Looks for a write that inotify does not report, and tries again for a lease that was refused. */
void write_guard_check(struct write_guard *guard);

/* When it tripped, on the monotonic clock, or 0. From then on it closes every link that it is
 * given. */
int64_t write_guard_tripped(const struct write_guard *guard);
bool write_guard_has_links(const struct write_guard *guard);

/*
 * Around the making of links, which a writer must wait for as well. The guard takes the links and
 * leaves the list empty; write_guard_close() with the same `serial` closes them.
 */
void write_guard_begin(struct write_guard *guard);
void write_guard_keep(struct write_guard *guard, uint32_t serial, struct links *links);
void write_guard_close(struct write_guard *guard, uint32_t serial);
