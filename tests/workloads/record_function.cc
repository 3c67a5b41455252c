/* PyTorch's record_function, with a holder whose RecordFunction lies at offset HEADER. */
#include <cstdio>
#include <string>

#define OPAQUE __attribute__((noipa))

namespace at
{
struct RecordFunction {
	bool active;

	OPAQUE void end()
	{
		active = false;
	}
};
}

namespace torch::autograd::profiler
{
struct Holder {
	char header[HEADER];
	at::RecordFunction record;
};

OPAQUE static void record_function_enter(const std::string &name, const void *arguments,
					 at::RecordFunction &record)
{
	record.active = true;
}

OPAQUE static void record_function_exit_new(Holder *const &holder)
{
	holder->record.end();
}
}

int main()
{
	using namespace torch::autograd::profiler;
	Holder holder;

	std::puts("ready");
	std::fflush(stdout);
	std::getchar();
	record_function_enter("label", nullptr, holder.record);
	record_function_exit_new(&holder);
	return 0;
}
