/*
 * The event thread of a capture without BPF. It looks at /proc a few times a second, and gives the
 * module of process life the records that the kernel would have sent.
 */
#pragma once

void *polling_run(void *argument);
