/* PyTorch's record_function, with a holder whose RecordFunction lies at offset HEADER. */
#include <stdbool.h>
#include <stdio.h>

#ifndef HEADER
#define HEADER 16
#endif

#define PROFILER "_ZN5torch8autograd8profiler"
/* Weak, so that the compiler neither inlines them nor changes their parameters. */
#define OPAQUE __attribute__((weak))

struct holder {
	char header[HEADER];
	bool is_active;
};

void enter(const char *const *name, const void *arguments,
	   bool *record) __asm__(PROFILER "L21record_function_enterEv");
void leave(struct holder *const *holder) __asm__(PROFILER "L24record_function_exit_newEv");

OPAQUE void end(bool *record)
{
	*record = false;
}

OPAQUE void enter(const char *const *name, const void *arguments, bool *record)
{
	*record = true;
}

OPAQUE void leave(struct holder *const *holder)
{
	end(&(*holder)->is_active);
}

int main(void)
{
	struct holder holder, *pointer = &holder;
	const char *name = "label";

	puts("ready");
	fflush(stdout);
	getchar();
	enter(&name, NULL, &holder.is_active);
	leave(&pointer);
	return 0;
}
