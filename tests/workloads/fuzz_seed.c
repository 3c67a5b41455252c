/* A small library with a little of everything that Sidelight looks for in a file. */
#include <stdint.h>

void verbs_set_ops(void *context, const void *ops);

const unsigned long Py_Version = 0x030d0000;
char _PyRuntime[64] = "xdebugpy", PyCode_Type[8];

static int post(int *queue)
{
	return queue[1];
}

static const void *const ops[] = { post, verbs_set_ops, post };

void Py_Initialize(void *context)
{
	verbs_set_ops(context, ops);
	verbs_set_ops(context, __builtin_alloca((uintptr_t)context & 255));
}

int ncclCommUserRank(const int *communicator)
{
	return communicator[0x1000];
}

void ncclGetVersion(int *version)
{
	*version = 22809;
}

__asm__(".pushsection .note.stapsdt, \"\", %note\n"
	".balign 4\n"
	".long 8, 2f - 1f, 3\n"
	".asciz \"stapsdt\"\n"
	"1: .quad 0x400, 0, 0\n"
	".asciz \"python\", \"gc__start\", \"-4@112(%rsp)\"\n"
	"2: .balign 4\n"
	".popsection");
